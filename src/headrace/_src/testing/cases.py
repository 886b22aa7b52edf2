"""The base class of tests, whose assertions take tensors."""

from __future__ import annotations

import contextlib
import functools
import operator
import random
import tempfile
import types
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from absl.testing import absltest

from headrace._src.core import dtypes, nests
from headrace._src.core.errors import InvalidArgumentError, OpError
from headrace._src.ops.ragged import RaggedTensor
from headrace._src.ops.randomness.stateful import set_seed
from headrace._src.ops.sparse import SparseTensor
from headrace._src.tensor.box import Operand
from headrace._src.tensor.conversion import convert

_SEED = 0


class SparseTensorValue(NamedTuple):
    indices: np.ndarray
    values: np.ndarray
    dense_shape: np.ndarray


def _array(value: Any) -> np.ndarray:
    if isinstance(value, list | tuple):
        value = nests.map_structure(_evaluated, value)
    array = np.asarray(_evaluated(value))
    return array.astype(np.float32) if array.dtype == dtypes.bfloat16.numpy else array


def _evaluated(value: Any) -> Any:
    if isinstance(value, Operand) or hasattr(value, "__tf_tensor__"):
        return convert(value).numpy()
    return value


def _pairs(a: Any, b: Any, path: str = "") -> Iterator[tuple[np.ndarray, np.ndarray, str]]:
    """The arrays in the same places of two structures, and the path to each."""
    a, b = (x.to_list() if isinstance(x, RaggedTensor) else x for x in (a, b))
    a, b = (x._asdict() if hasattr(x, "_asdict") and type(a) is type(b) else x for x in (a, b))
    if isinstance(a, SparseTensor) and isinstance(b, SparseTensor):
        a, b = ([x.indices, x.values, x.dense_shape] for x in (a, b))
    if isinstance(a, Mapping) or isinstance(b, Mapping):
        if not (isinstance(a, Mapping) and isinstance(b, Mapping) and a.keys() == b.keys()):
            raise AssertionError(f"The keys differ{path and ' at '}{path}: {a} and {b}.")
        for key in a:
            yield from _pairs(a[key], b[key], f"{path}[{key!r}]")
        return
    try:
        x, y = _array(a), _array(b)
        is_nested = any(
            nests.is_nested(item) for z in (x, y) if z.dtype == object for item in z.flat
        )
    except (TypeError, ValueError):  # Their parts differ in shape.
        is_nested = True
    if not is_nested:
        if x.shape != y.shape:
            raise AssertionError(f"Shape mismatch{path and ' at '}{path}: {x.shape} and {y.shape}.")
        yield x, y, path
    elif len(a) != len(b):
        raise AssertionError(f"The lengths differ{path and ' at '}{path}: {len(a)} and {len(b)}.")
    else:
        for place, pair in enumerate(zip(a, b, strict=True)):
            yield from _pairs(*pair, f"{path}[{place}]")


def _as_bytes(array: np.ndarray) -> np.ndarray:
    is_text = array.dtype.kind == "U"
    return np.char.encode(array, "utf-8").astype(object) if is_text else array


def _all_are(compare: Callable[[Any, Any], Any], relation: str) -> Callable[..., None]:
    def assertion(self: TestCase, a: Any, comparison_target: Any) -> None:
        values = _array(a)
        wrong = values[~compare(values, _array(comparison_target))]
        self.assertEqual(wrong.size, 0, f"These are not {relation} {comparison_target}: {wrong}")

    assertion.__doc__ = f"Asserts that every element is {relation} the target."
    return assertion


class TestCase(absltest.TestCase):
    """An `absltest.TestCase` with assertions on tensors. Each test starts from the same seeds."""

    def __init__(self, methodName: str = "runTest") -> None:
        super().__init__(methodName)

    def setUp(self) -> None:
        """Seeds Python's, NumPy's and Headrace's random numbers."""
        super().setUp()
        random.seed(_SEED)
        np.random.seed(_SEED)
        set_seed(_SEED)

    @functools.cached_property
    def _folder(self) -> str:
        return self.enterContext(tempfile.TemporaryDirectory())

    def get_temp_dir(self) -> str:
        """A folder that is this test's own, and is removed after it."""
        return self._folder

    def evaluate(self, tensors: Any) -> Any:
        """A structure with NumPy values in the place of each dense or sparse tensor."""

        def evaluated(x: Any) -> Any:
            if isinstance(x, SparseTensor):
                return SparseTensorValue(*map(_evaluated, (x.indices, x.values, x.dense_shape)))
            return _evaluated(x)

        return nests.map_structure(evaluated, tensors() if callable(tensors) else tensors)

    @contextlib.contextmanager
    def cached_session(self, *args: Any, **options: Any) -> Iterator[Any]:
        """A block for tests that also ran on graphs. Its `run` is `evaluate`."""
        yield types.SimpleNamespace(run=self.evaluate)

    session = cached_session

    def assertAllEqual(self, a: Any, b: Any, msg: str | None = None) -> None:
        """Asserts equal shapes and elements. NaN counts as equal to NaN."""
        for x, y, path in _pairs(a, b):
            np.testing.assert_array_equal(_as_bytes(x), _as_bytes(y), f"{path} {msg or ''}")

    def assertAllClose(
        self, a: Any, b: Any, rtol: float = 1e-6, atol: float = 1e-6, msg: str | None = None
    ) -> None:
        """Asserts equal structures and shapes, and `abs(a - b) <= atol + rtol * abs(b)`."""
        for x, y, path in _pairs(a, b):
            if x.dtype == object or y.dtype == object:
                self.assertAllEqual(x, y, msg)
            else:
                np.testing.assert_allclose(x, y, rtol, atol, err_msg=f"{path} {msg or ''}")

    def assertAllCloseAccordingToType(
        self,
        a: Any,
        b: Any,
        rtol: float = 1e-6,
        atol: float = 1e-6,
        float_rtol: float = 1e-6,
        float_atol: float = 1e-6,
        half_rtol: float = 1e-3,
        half_atol: float = 1e-3,
        bfloat16_rtol: float = 1e-2,
        bfloat16_atol: float = 1e-2,
        msg: str | None = None,
    ) -> None:
        """`assertAllClose`, with the widest tolerance that either dtype asks for."""
        by_name = {"float16": (half_rtol, half_atol), "bfloat16": (bfloat16_rtol, bfloat16_atol)}
        by_name |= dict.fromkeys(("float32", "complex64"), (float_rtol, float_atol))
        found = [by_name.get(np.asarray(self.evaluate(x)).dtype.name, (0, 0)) for x in (a, b)]
        rtol, atol = np.max([(rtol, atol), *found], axis=0)
        self.assertAllClose(a, b, rtol, atol, msg)

    def assertNotAllEqual(self, a: Any, b: Any, msg: str | None = None) -> None:
        """Asserts that `assertAllEqual` would fail."""
        with self.assertRaises(AssertionError, msg=msg or "The two values are equal."):
            self.assertAllEqual(a, b)

    def assertNotAllClose(
        self, a: Any, b: Any, rtol: float = 1e-6, atol: float = 1e-6, msg: str | None = None
    ) -> None:
        """Asserts that `assertAllClose` would fail."""
        with self.assertRaises(AssertionError, msg=msg or "The two values are close."):
            self.assertAllClose(a, b, rtol, atol)

    assertAllGreater = _all_are(operator.gt, "greater than")
    assertAllGreaterEqual = _all_are(operator.ge, "at least")
    assertAllLess = _all_are(operator.lt, "less than")
    assertAllLessEqual = _all_are(operator.le, "at most")

    def assertAllInRange(
        self,
        target: Any,
        lower_bound: Any,
        upper_bound: Any,
        open_lower_bound: bool = False,
        open_upper_bound: bool = False,
    ) -> None:
        """Asserts that every element lies between the bounds."""
        above = self.assertAllGreater if open_lower_bound else self.assertAllGreaterEqual
        below = self.assertAllLess if open_upper_bound else self.assertAllLessEqual
        above(target, lower_bound)
        below(target, upper_bound)

    def assertAllInSet(self, target: Any, expected_set: Any) -> None:
        """Asserts that every element is one of those expected."""
        self.assertEmpty(np.setdiff1d(_array(target), list(expected_set)))

    def assertNear(self, f1: Any, f2: Any, err: float, msg: str | None = None) -> None:
        """Asserts that two numbers differ by at most `err`."""
        self.assertAllClose(float(f1), float(f2), 0, err, msg)

    def assertArrayNear(self, farray1: Any, farray2: Any, err: float, msg: Any = None) -> None:
        """Asserts that each pair of elements differs by at most `err`."""
        self.assertAllClose(farray1, farray2, 0, err, msg)

    def assertNDArrayNear(self, ndarray1: Any, ndarray2: Any, err: float, msg: Any = None) -> None:
        """Asserts that the norm of the difference is less than `err`."""
        self.assertLess(np.linalg.norm(_array(ndarray1) - _array(ndarray2)), err, msg)

    def assertShapeEqual(self, input_a: Any, input_b: Any, msg: str | None = None) -> None:
        """Asserts that two arrays or tensors have one shape."""
        self.assertEqual(list(input_a.shape), list(input_b.shape), msg)

    def assertDTypeEqual(self, target: Any, expected_dtype: Any) -> None:
        """Asserts that an array or a tensor has this dtype."""
        self.assertEqual(dtypes.as_dtype(target.dtype), dtypes.as_dtype(expected_dtype))

    def assertRaisesOpError(self, expected_err_re_or_predicate: Any) -> Any:
        """A block that must raise a `tf.errors.OpError` whose text matches."""
        return self.assertRaisesWithPredicateMatch(OpError, expected_err_re_or_predicate)

    def assertRaisesIncompatibleShapesError(
        self, exception_type: Any = InvalidArgumentError
    ) -> Any:
        """A block that must fail on shapes that do not broadcast."""
        return self.assertRaisesRegex(exception_type, "Incompatible shapes")

    def assertRaisesWithPredicateMatch(self, expected_exception: Any, predicate: Any) -> Any:  # type: ignore[override]
        """A block that must raise an error which passes a test, or matches a pattern."""
        if callable(predicate):
            return super().assertRaisesWithPredicateMatch(expected_exception, predicate)
        return self.assertRaisesRegex(expected_exception, predicate)


def main(argv: list[str] | None = None) -> None:
    """Runs the tests of the script."""
    absltest.main(argv=argv)
