"""`fit`, `evaluate` and `predict`, with many steps in each compiled call.

Keras's own loops still run, and call the callbacks. Two of their parts are replaced: the function
that takes a step (`runner.py`), and the iterator that counts steps (`epochs.py`).
"""
