"""What linking the runtime brings into a program, and what it needs from it."""

import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

BUILD = Path(os.environ["TILEWRIGHT_BUILD"])
LIBRARY = BUILD / "lib/libtilewright.a"
TYPES = {"f32", "f64", "f16", "bf16", "i8"}

# All that the runtime may call. Nothing here aborts, exits, prints or throws, and of these only malloc and
# aligned_alloc allocate, which resources_test.cpp watches. The checking variants come from hardening flags.
ALLOWED = re.compile(
    r"(__)?(mem(cpy|move|set|cmp|chr)|str(str|len|cmp|ncmp|r?chr|sep|toll?|nlen)|v?snprintf|read)(_chk)?"
    r"|__isoc23_strtoll?|malloc|aligned_alloc|free|open|close|getenv|clock_gettime|syscall"
    r"|pthread_(create|join|atfork|sigmask|attr_\w+)|sig(fill|del)set|sched_(getaffinity|getcpu|yield)|__sched_cpucount"
    r"|(nearbyint|rint|floor|ceil|round|sqrt|exp2|erfc)f?|__popcountdi2"
    r"|pthread_[gs]etaffinity_np|getpid|prctl|dl_iterate_phdr|__stack_chk_fail|_GLOBAL_OFFSET_TABLE_"
    r"|omp_get_(num_places|place_num_procs|place_proc_ids)|__kmpc_fork_call"  # weak, so an app need not have them
)


def symbols(path, *options):
    listing = subprocess.run(["nm", "-j", *options, path], check=True, capture_output=True, text=True).stdout
    return {name for name in listing.split() if not name.endswith(":")}


class Linking(unittest.TestCase):
    def link(self, entry_points, *options):
        """A C program that keeps those functions."""
        program = Path(self.enterContext(tempfile.TemporaryDirectory())) / "program"
        command = ["cc", "-xc", "-", "-xnone", *options, LIBRARY, "-lpthread", "-lm", "-o", program]
        command += [f"-Wl,--require-defined={name}" for name in entry_points]
        subprocess.run(command, input="int main(void) { return 0; }", text=True, check=True)
        return program

    def test_needs_only_harmless_parts_of_libc(self):
        needed = symbols(LIBRARY, "--undefined-only") - symbols(LIBRARY, "--defined-only")
        self.assertIn("pthread_create", needed)
        self.assertEqual({name for name in needed if not ALLOWED.fullmatch(name)}, set())

    def test_defines_only_names_of_its_own(self):
        defined = symbols(LIBRARY, "--defined-only", "--extern-only")
        self.assertIn("tilewright_table_f32", defined)
        foreign = {name for name in defined if "tilewright" not in name and not re.match(r"_ZN?K?St", name)}
        self.assertEqual(foreign, set())
        self.assertEqual({name for name in symbols(LIBRARY) if name.startswith("halide_")}, set())

    def test_links_whole_into_a_shared_library_that_exports_none_of_it(self):
        """Otherwise two plugins with different builds would call each other's kernels."""
        options = ["-shared", "-Wl,-z,defs,-z,text,--fatal-warnings", "-Wl,--whole-archive", LIBRARY]
        library = self.link([], *options, "-Wl,--no-whole-archive")
        exported = symbols(library, "--dynamic", "--defined-only")
        self.assertEqual({name for name in exported if "tilewright" in name}, set())

    def test_an_app_gets_only_the_kernels_of_its_types(self):
        for kind in sorted(TYPES):
            names = " ".join(symbols(self.link([f"tilewright_matmul_{kind}"])))
            self.assertEqual(set(re.findall(r"tilewright_matmul_[a-z0-9]+x([a-z0-9]+)_", names)), {kind})

    def test_an_app_that_only_packs_gets_one_size_of_movers(self):
        names = " ".join(symbols(self.link(["tilewright_pack_x16"])))
        self.assertEqual(set(re.findall(r"tilewright_(move_\d|table_\w+)", names)), {"move_2"})

    def test_an_app_gets_only_its_block_formats_and_packs_them_only_if_it_asks(self):
        def formats(*entry_points):
            """Those of which the app has anything, and those that it can pack."""
            names = " ".join(symbols(self.link(["tilewright_matmul_blocks", *entry_points])))
            of_any = re.findall(r"tilewright_\w*?(q\d_[01k]|nbits\d)", names)
            return set(of_any), set(re.findall(r"tilewright_packer_(\w+)", names))

        self.assertEqual(formats("tilewright_view_blocks", "tilewright_kernels_q4_0"), ({"q4_0"}, set()))
        packing = ["tilewright_pack_blocks", "tilewright_packing_kernels_q6_k", "tilewright_kernels_nbits4"]
        self.assertEqual(formats(*packing), ({"q6_k", "nbits4"}, {"q6_k"}))

    def test_a_cpp_app_gets_two_batch_dimensions_only_if_it_uses_them(self):
        calls = [
            name for name in symbols(LIBRARY, "--defined-only", "--extern-only") if "13MatmulOptions" in name
        ]
        for function, is_linked in {"6matmul": False, "13nested_matmul": True}.items():
            (entry,) = (
                name
                for name in calls
                if name.startswith(f"_ZN10tilewright6detail{function}ERKNS0_11MatmulTable")
            )
            self.assertEqual("run_nested" in " ".join(symbols(self.link([entry]))), is_linked)

    def added_bytes(self, *entry_points):
        options = ["-static", "-s", "-Wl,--gc-sections"]
        return self.link(entry_points, *options).stat().st_size - self.link([], *options).stat().st_size

    def test_f32_matmul_adds_at_most_450_kb(self):
        self.assertLessEqual(self.added_bytes("tilewright_matmul_f32"), 450_000)

    def test_q4_0_matmul_adds_at_most_350_kb(self):
        entry_points = [
            "tilewright_matmul_blocks",
            "tilewright_pack_blocks",
            "tilewright_packing_kernels_q4_0",
        ]
        self.assertLessEqual(self.added_bytes(*entry_points), 350_000)

    def test_pack_adds_at_most_200_kb_and_more_only_for_narrow_elements(self):
        """A cache line holds more of those, so their transposes are longer and more."""
        for bits, most in {8: 305_000, 16: 255_000, 32: 200_000, 64: 200_000}.items():
            self.assertLessEqual(self.added_bytes(f"tilewright_pack_x{bits}"), most, bits)

    def test_pack_gets_no_conversions_and_matmul_no_kernels_of_odd_tiles(self):
        odd = re.compile(r"tilewright_transpose_u32_6x")
        pack, matmul = (
            " ".join(symbols(self.link([name], "-Wl,--gc-sections")))
            for name in ("tilewright_pack_x32", "tilewright_matmul_f32")
        )
        self.assertRegex(pack, odd)
        self.assertNotRegex(pack, "tilewright_convert_")
        self.assertNotRegex(matmul, odd)


if __name__ == "__main__":
    unittest.main()
