"""`tf.data.Dataset`, put together from the families of its methods."""

from headrace._src.core import lookalikes
from headrace._src.data.methods.combining import Combining
from headrace._src.data.methods.configuring import Configuring
from headrace._src.data.methods.consuming import Consuming
from headrace._src.data.methods.creating import Creating
from headrace._src.data.methods.exporting import Exporting
from headrace._src.data.methods.grouping import Grouping
from headrace._src.data.methods.recipe import Recipe
from headrace._src.data.methods.selecting import Selecting
from headrace._src.data.methods.storing import Storing
from headrace._src.data.methods.transforming import Transforming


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
    lookalikes.DatasetV2,
):
    """A recipe for a sequence of elements. Iterating it, even from Python, runs machine code."""


Recipe._dataset_class = Dataset
