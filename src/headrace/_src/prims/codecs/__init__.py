"""Image codecs: host calls to Pillow's decoders, which release the GIL."""
