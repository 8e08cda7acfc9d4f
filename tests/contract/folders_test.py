"""Each dependency stays in its folder, as docs/architecture.md describes."""

import re
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SYSTEM_FOLDERS = ("runtime/src/os/", "generators/host/")
HALIDE = "generators/halide/"
# The probe is an app for the target, which is built from the runtime's own sources.
PROBE = "generators/tuning/probe/"
LIBRARY_HEADER = re.compile(
    r"(tilewright|fmt|CLI|nlohmann|protozero|toml\+\+)/.*|Halide\.h|std(bool|def|int)\.h|[a-z_]+"
)


def sources(*folders):
    """The text of each C and C++ file, by its path from the top of the checkout."""
    paths = [path for folder in folders for path in sorted((ROOT / folder).rglob("*"))]
    found = {
        path.relative_to(ROOT).as_posix(): path.read_text()
        for path in paths
        if re.search(r"\.(h|c|cpp)(\.in)?$", path.name)
    }
    assert found, folders
    return found


def users(pattern):
    """The sources that match, with one entry for each match."""
    everything = sources("runtime", "generators", "tests", "bench", "examples")
    return [name for name, text in everything.items() for _ in re.finditer(pattern, text)]


def includes(text, opening='"'):
    return re.findall(rf'^#\s*include {opening}([^">]+)', text, re.MULTILINE)


def is_in(folder, header):
    return (ROOT / folder / header).is_file()


def is_private_to_the_runtime(header):
    return (is_in("runtime/src", header) or is_in("runtime", header)) and not header.startswith("contract/")


def calls_the_system(text):
    headers = includes(text, "<")
    return (
        "csignal" in headers
        or not all(map(LIBRARY_HEADER.fullmatch, headers))
        or re.search(r'"/(proc|sys|dev|bin)/|\b(__linux__|__wasm__|_WIN32|__APPLE__)\b', text)
    )


class Folders(unittest.TestCase):
    def test_generators_see_only_the_contract_of_the_runtime(self):
        found = {
            (name, header)
            for name, text in sources("generators").items()
            for header in includes(text)
            if is_private_to_the_runtime(header) and not name.startswith(PROBE)
        }
        self.assertEqual(found, {("generators/host/system.cpp", "os/machine.h")})

    def test_the_contract_shows_nothing_else_of_the_runtime(self):
        for name, text in sources("runtime/src/contract").items():
            if name.endswith(".h"):
                self.assertEqual(list(filter(is_private_to_the_runtime, includes(text))), [], name)

    def test_the_core_uses_neither_generators_nor_the_optional_libraries(self):
        for name, text in sources("runtime/src", "runtime/include").items():
            for header in includes(text):
                self.assertTrue(
                    is_in("runtime/src", header) or is_in("runtime/include", header), (name, header)
                )

    def test_only_one_folder_on_each_side_calls_the_operating_system(self):
        callers = [name for name, text in sources("runtime", "generators").items() if calls_the_system(text)]
        self.assertIn("runtime/src/os/threads.cpp", callers)
        strays = [name for name in callers if not name.startswith(SYSTEM_FOLDERS)]
        self.assertEqual(strays, ["runtime/src/contract/isa.h"])  # which asks only for the architecture

    def test_only_one_folder_reaches_the_internals_of_halide(self):
        # The namespace, our own way in, and the ways in that `auto` would hide.
        for pattern in (r"\bInternal\b", r'"halide/ir\.h"', r"\bir::", r"\.functions\(\)"):
            with self.subTest(pattern):
                self.assertTrue(users(pattern))
                self.assertEqual([name for name in users(pattern) if not name.startswith(HALIDE)], [])

    def test_what_the_next_halide_changes_is_used_once(self):
        for pattern in (
            r"\bFor::make\(",
            r"\bLoad::make\(",
            r"\bStore::make\(",
            r"::CodeGen_Posix\b",
            r"(\.|->)mutate\(",
        ):
            with self.subTest(pattern):
                self.assertIn(users(pattern), ([HALIDE + "ir.h"], [HALIDE + "ir.cpp"]))

    def test_the_compiler_includes_nothing_of_a_reader(self):
        for reader in ("mlir", "onnx"):
            found = {
                name.split("/")[2]
                for name, text in sources("generators/program").items()
                if any(f"{reader}/" in header for header in includes(text))
            }
            self.assertEqual(found, {reader, "program.cpp"})

    def test_only_the_table_names_an_instruction_set(self):
        named = {
            name: set(re.findall(r"\bIsa::(\w+)", text)) - {"generic"}
            for name, text in sources("runtime", "generators").items()
        }
        self.assertEqual([name for name in named if named[name]], ["runtime/src/contract/isa_table.h"])


if __name__ == "__main__":
    unittest.main()
