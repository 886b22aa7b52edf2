"""`tf.test`: what the tests of programs and libraries are written with."""
