"""`tf.data.Dataset`, put together from the families of its methods."""

from headrace.data.methods.combining import Combining
from headrace.data.methods.configuring import Configuring
from headrace.data.methods.consuming import Consuming
from headrace.data.methods.creating import Creating
from headrace.data.methods.exporting import Exporting
from headrace.data.methods.grouping import Grouping
from headrace.data.methods.recipe import Recipe
from headrace.data.methods.selecting import Selecting
from headrace.data.methods.storing import Storing
from headrace.data.methods.transforming import Transforming


class Dataset(
    Creating,
    Selecting,
    Transforming,
    Grouping,
    Combining,
    Storing,
    Configuring,
    Consuming,
    Exporting,
):
    """A recipe for a sequence of elements. Iterating it, even from Python, runs machine code."""


Recipe._dataset_class = Dataset
