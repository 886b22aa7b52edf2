"""`tf.nn.experimental`."""

from headrace._src.ops.neural.dropout import general_dropout, stateless_dropout
