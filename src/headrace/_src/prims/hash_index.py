"""The primitives of a hash table's index. Each has the operands of its kernel."""

from headrace._src.core.dtypes import int64
from headrace._src.prims.kernel_calls import EachElement, Update

FindKeys = EachElement("hash_index.find_keys", int64)
EnterKeys = Update("hash_index.enter_keys")
RemoveKeys = Update("hash_index.remove_keys")
