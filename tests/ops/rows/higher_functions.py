"""Bessel, incomplete gamma and beta, and zeta functions, on both sides of each change of method."""

from math import inf, nan

from ops.table import array, row, sample

X = array([0, 1e-9, -0.3, 2, -8, 19.9, 20.1, -45, 300], "float64")
SHAPES = array([[0.01], [0.5], [1], [3.5], [40], [900]], "float64")
PLACES = array([1e-5, 0.3, 1, 4, 45, 950], "float64")
SHARES = array([1e-6, 0.1, 0.5, 0.93], "float64")
EDGES = array([-1, 0, 0.5, 1, 2, nan], "float32")
BESSEL = ("i0", "i0e", "i1", "i1e")

ROWS = [
    *(row(f"math.bessel_{name}", X).with_gradient() for name in BESSEL),
    *(
        row(f"math.bessel_{name}e", array([inf, nan, -3], "float32")).eager()
        for name in BESSEL[::2]
    ),
    *(
        row(f"math.{op}", SHAPES, PLACES).with_gradient().within(1e-9)
        for op in ("igamma", "igammac")
    ),
    *(row(f"math.{op}", EDGES[:, None], EDGES).eager() for op in ("igamma", "igammac", "zeta")),
    row("math.igamma", array(2, "float32"), array([inf, 1e30], "float32")).eager(),
    row("math.betainc", SHAPES + 0 * SHARES, SHAPES[::-1] + 0 * SHARES, SHARES + 0 * SHAPES)
    .with_gradient()
    .within(1e-9),
    row("math.betainc", 2.0, 3.0, EDGES).eager(),
    row("math.zeta", 1 + SHAPES[:5], PLACES[1:]).with_gradient(),
    row("math.zeta", array([[2], [3], [2.5]], "float64"), array([-2.5, -2], "float64")).eager(),
    row("math.polygamma", array([[0], [1], [2], [5]], "float64"), PLACES)
    .with_gradient()
    .within(1e-9),
    row("math.polygamma", EDGES, -1.5).eager(),
    row("math.nextafter", EDGES[2:, None], EDGES).within(0),
    row("math.nextafter", PLACES, SHAPES).with_gradient().within(0).eager(),
    *(
        row(f"math.special.{name}", sample("float64", 5, low=0.1, high=5)).with_gradient()
        for name in """bessel_j0 bessel_j1 bessel_k0 bessel_k0e bessel_k1 bessel_k1e bessel_y0
        bessel_y1 dawsn expint fresnel_cos fresnel_sin spence""".split()
    ),
    *(
        row(f"math.special.{name}", array([0, 1], "float32")).with_gradient().eager()
        for name in ("bessel_j1", "spence")
    ),
]
