"""Usage, as root on x86-64 Linux:
    cargo rustc --locked --release --bin hobble -- -Cstrip=none
    python3 packaging/order_functions.py target/release/hobble > packaging/functions.ld

Prints a linker script that puts together the functions which a start runs. The kernel maps a program in blocks, so
scattered functions cost time and memory in each of hobble's processes. An outdated script costs only that.
"""

import ctypes
import itertools
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

CHECK, EXEC = ["check", "git status && ls src"], ["exec", "--", "true"]
CHECK_JSON, CHECK_PARSED = [*CHECK, "--json"], [*CHECK, "--project", "."]
# A pattern may draw in this much code that no start runs, which keeps the patterns few.
SPARE_BYTES = 1000
# Every start also runs the loader's stubs and the C runtime's.
OPENING = """/* Written by order_functions.py. It only moves functions. */
SECTIONS {
.init : { KEEP(*(SORT_NONE(.init))) }
.fini : { KEEP(*(SORT_NONE(.fini))) }
.plt : { *(.plt) }
.text.start : {
*crt1.o(.text) *crtbegin*.o(.text) *(.text.main)"""

TRACE_ME, PEEK_TEXT, PEEK_USER, POKE_TEXT, POKE_USER, CONTINUE, SET_OPTIONS = 0, 1, 3, 4, 6, 7, 0x4200
FOLLOW_FORK_VFORK_CLONE_AND_EXEC = 0x1E
ALL_CHILDREN = 0x40000000
NO_RANDOM_ADDRESSES, LOAD_ADDRESS = 0x40000, 0x555555554000
INSTRUCTION_POINTER, BREAKPOINT = 16 * 8, 0xCC

libc = ctypes.CDLL(None)
libc.ptrace.argtypes, libc.ptrace.restype = [ctypes.c_long] * 4, ctypes.c_long


@dataclass(frozen=True, order=True)
class Function:
    name: str
    symbol: str
    address: int
    offset: int
    size: int


def functions_of(program: Path) -> list[Function]:
    sections = subprocess.check_output(["objdump", "--headers", program], text=True)
    address, offset = re.findall(r"\.text +\w+ +(\w+) +\w+ +(\w+)", sections)[0]
    shift = int(address, 16) - int(offset, 16)
    symbols = subprocess.check_output(["nm", "--print-size", program], text=True)
    return [
        Function(without_hashes(name), name, int(at, 16), int(at, 16) - shift, int(size, 16))
        for at, size, name in re.findall(r"^(\w+) (\w+) [tT] (_ZN\S+|_R\S+)$", symbols, re.MULTILINE)
    ]


def without_hashes(symbol: str) -> str:
    """They differ with the toolchain and the versions of the crates."""
    return re.sub(r"Cs[0-9a-zA-Z]{8,12}_", "Cs*_", re.sub(r"17h[0-9a-f]{16}E.*", "17h", symbol))


def addresses_run(command: list[str], home: Path, first_bytes: dict[int, int]) -> tuple[set[int], set[int]]:
    """In the first process and in its helpers. The program has a breakpoint in the place of each of `first_bytes`."""
    first = os.fork()
    if first == 0:
        libc.personality(NO_RANDOM_ADDRESSES)
        libc.ptrace(TRACE_ME, 0, 0, 0)
        os.dup2(2, 1)
        os.chdir(home / "project")
        os.execve(command[0], command, {"HOME": str(home), "PATH": "/usr/bin:/bin"})
    os.waitpid(first, 0)
    libc.ptrace(SET_OPTIONS, first, 0, FOLLOW_FORK_VFORK_CLONE_AND_EXEC)
    libc.ptrace(CONTINUE, first, 0, 0)
    own: set[int] = set()
    in_helpers: set[int] = set()
    while True:
        try:
            thread, status = os.waitpid(-1, ALL_CHILDREN)
        except ChildProcessError:
            return own, in_helpers
        if not os.WIFSTOPPED(status):
            if thread == first and status != 0:
                sys.exit(f"{command} failed")
            continue
        # Negative for a thread that has been killed meanwhile.
        at = libc.ptrace(PEEK_USER, thread, INSTRUCTION_POINTER, 0) - 1
        if status >> 8 == signal.SIGTRAP and at > 0:
            word = libc.ptrace(PEEK_TEXT, thread, at, 0)
            libc.ptrace(POKE_TEXT, thread, at, word & ~0xFF | first_bytes[at - LOAD_ADDRESS])
            libc.ptrace(POKE_USER, thread, INSTRUCTION_POINTER, at)
            (own if Path(f"/proc/{first}/task/{thread}").exists() else in_helpers).add(at - LOAD_ADDRESS)
        is_ours = os.WSTOPSIG(status) in (signal.SIGTRAP, signal.SIGSTOP)
        libc.ptrace(CONTINUE, thread, 0, 0 if is_ours else os.WSTOPSIG(status))


def groups(functions: list[Function], run: set[int], length: int = 0) -> Iterator[list[Function]]:
    """By the start of the sorted names, so that all which have run are covered, and little else."""
    for prefix, group in itertools.groupby(functions, lambda function: function.name[:length]):
        alike = list(group)
        if not any(function.address in run for function in alike):
            continue
        if is_tight(alike, run) or len(prefix) < length:
            yield alike
        else:
            yield from groups(alike, run, length + 1)


def is_tight(group: list[Function], run: set[int]) -> bool:
    return sum(function.size for function in group if function.address not in run) <= SPARE_BYTES


def pattern(group: list[Function]) -> str:
    return os.path.commonprefix([function.name for function in group]).rstrip("*") + "*"


def print_stretch(patterns: list[str]) -> None:
    if patterns:
        print("*(", *(f".text*.{pattern}" for pattern in dict.fromkeys(patterns)), ")", sep="\n")


def main() -> None:
    program = Path(sys.argv[1])
    functions, image = sorted(functions_of(program)), bytearray(program.read_bytes())
    first_bytes = {function.address: image[function.offset] for function in functions}
    for function in functions:
        image[function.offset] = BREAKPOINT
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        home, marked = Path(folder), Path(folder, "hobble")
        marked.write_bytes(image)
        marked.chmod(0o755)
        subprocess.run(["git", "init", "--quiet", home / "project"], check=True)
        for name in ("README.md", "Makefile"):
            (home / "project" / name).touch()
        # A second `exec` finds what the first has stored.
        (check, _), (json, _), (parsed, _), (first, helpers), (second, _) = (
            addresses_run([str(marked), *start], home, first_bytes)
            for start in (CHECK, CHECK_JSON, CHECK_PARSED, EXEC, EXEC)
        )
    print(OPENING)
    # Each kind of process then finds its functions in one stretch.
    fallbacks: list[list[str]] = []
    check |= json
    for run in (parsed - check - helpers, check - helpers, check, helpers, first | second):
        chosen: list[str] = []
        loose: list[str] = []
        placed: set[Function] = set()
        for group in groups(functions, run):
            if is_tight(group, run):
                chosen.append(pattern(group))
                placed.update(group)
            else:
                # The copies of a generic function differ only in their hashes.
                copies = [function for function in group if function.address in run]
                chosen += [function.symbol for function in copies]
                placed.update(copies)
                loose.append(pattern(group))
        print_stretch(chosen)
        fallbacks.append([each for each in loose if not any(each in earlier for earlier in fallbacks)])
        functions = [function for function in functions if function not in placed]
    # For a build whose hashes differ.
    for loose in fallbacks:
        print_stretch(loose)
    print("} } INSERT BEFORE .text;")


if __name__ == "__main__":
    main()
