"""Random programs of nested control flow give the same result compiled as eagerly."""

import contextlib
import linecache
import random

import pytest
from agreement import outcome

import headrace as tf
from headrace._src.function.tracing import trace_function
from headrace._src.ir.verifier import verify

NAMES = ["a", "b", "c", "box['k']"]
START = "def program(x, y):\n    a, b, c, box, log = x, 1, y, {'k': 0}, [x]\n"
END = "    return a, b, c, box['k'], tf.stack(log)\n"


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.loops = 0

    def value(self):
        pick = self.random.choice
        name, other = pick(NAMES), pick([*NAMES, "1", "2", "x", "len(log)"])
        forms = [name, other, f"({name} + {other}) % 7", f"({name} * 3 - {other}) % 5"]
        return pick([*forms, f"min({name}, {other})", f"({name} if {other} > 2 else 4)"])

    def test(self):
        first, second = (f"{self.value()} {self.random.choice(['<', '>', '=='])} {n}" for n in "23")
        forms = [first, first, f"{first} and {second}", f"not {first} or {second}", "True", "False"]
        return self.random.choice([*forms, f"0 < {self.value()} < 4"])

    def block(self, depth, in_loop):
        count = self.random.randint(1, 3)
        lines = [line for _ in range(count) for line in self.statement(depth, in_loop)]
        return ["    " + line for line in lines]

    def statement(self, depth, in_loop):
        pick = self.random.choice
        kind = pick(["set", "set", "append", "jump", *(["if", "if", "loop", "try"] * (depth > 0))])
        if kind == "set":
            return [f"{pick(NAMES)} {pick(['=', '+='])} {self.value()}"]
        if kind == "append":
            return [f"log.append({self.value()})"]
        if kind == "jump":
            jumps = [END.strip(), "raise KeyError", *(["break", "continue"] * 2 * in_loop)]
            return [f"if {self.test()}:", f"    {pick(jumps)}"]
        if kind == "loop":
            lines = [*self.loop(), *self.block(depth - 1, True)]
        elif kind == "if":
            lines = [f"if {self.test()}:", *self.block(depth - 1, in_loop)]
        else:
            lines = ["try:", *self.block(depth - 1, in_loop)]
            if self.random.random() < 0.3:
                return [*lines, "finally:", f"    {pick(NAMES)} += 1"]
            lines += ["except KeyError:", *self.block(depth - 1, in_loop)]
        return lines + (["else:", *self.block(depth - 1, in_loop)] if pick([0, 1]) else [])

    def loop(self):
        self.loops += 1
        n = f"n{self.loops}"
        count = [f"    {n} += 1"]
        return self.random.choice(
            [
                [f"for {self.random.choice('abi')} in tf.range({self.value()} % 4):"],
                [f"for {self.random.choice('abi')} in range(2):"],
                [f"for i, a in zip(range(3), tf.range({self.value()} % 5), strict=False):"],
                [f"{n} = 0", f"while {n} < 3 and ({self.test()}):", *count],
                [f"{n} = y", "while True:", *count, f"    if {n} > 3:", "        break"],
            ]
        )


def program_of(seed):
    source = START + "\n".join(Writer(seed).block(3, False)) + "\n" + END
    filename = f"<program {seed}>"
    linecache.cache[filename] = len(source), None, source.splitlines(True), filename
    names = {"tf": tf}
    exec(compile(source, filename, "exec"), names)
    return names["program"], source


@pytest.mark.parametrize("seed", range(25))
@pytest.mark.filterwarnings("error")
def test_random_program(seed):
    program, source = program_of(seed)
    compiled = tf.function(program)
    with contextlib.suppress(KeyError):  # It may raise on every path, and so while it is traced.
        verify(trace_function(program, [tf.TensorSpec([], tf.int32)] * 2).function)
    for arguments in [(0, 0), (1, 3), (3, 2), (2, 5), (4, 1), (6, 4)]:
        found, expected = outcome(compiled, arguments), outcome(program, arguments)
        assert found == expected, f"{arguments} gave {found}, not {expected}:\n{source}"
