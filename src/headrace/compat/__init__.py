"""`tf.compat`, and `install()`, after which `import tensorflow` gives Headrace."""

import headrace as v2
from headrace._src.core.text import as_bytes, as_str_any, as_text, bytes_or_text_types, path_to_str
from headrace._src.core.text import as_text as as_str
from headrace._src.tools.tensorflow_alias import install
from headrace._src.version_1.dimensions import dimension_at_index, dimension_value
