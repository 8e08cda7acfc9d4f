"""What the command leaves in a folder when it replaces a file, or is stopped while it writes one."""

import json
import os
import signal
import struct
import subprocess
import time
import unittest
from pathlib import Path

from program.tool import TOOL, ToolTest

# As on NFS, no file can be made without a name.
NO_UNNAMED_FILES = """
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
int open(const char* path, int flags, ...) {
  if ((flags & O_TMPFILE) == O_TMPFILE) return errno = EOPNOTSUPP, -1;
  va_list rest;
  va_start(rest, flags);
  return openat(AT_FDCWD, path, flags, flags & O_CREAT ? va_arg(rest, int) : 0);
}"""
ACCESS_LIST = "system.posix_acl_access"


def lets_one_more_user_read():
    """The owner, a named user, the group, the mask and others, as Linux stores them."""
    entries = [(1, 6, -1), (2, 4, 12345), (4, 0, -1), (16, 4, -1), (32, 0, -1)]
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)


class OutputFiles(ToolTest):
    def setUp(self):
        super().setUp()
        self.out = self.folder / "out/w.safetensors"
        self.out.parent.mkdir()
        self.call("-shared", "-fPIC", self.write("nfs.c", NO_UNNAMED_FILES), "-o", "nfs.so", program="cc")
        self.nfs = {"LD_PRELOAD": str(self.folder / "nfs.so")}

    def command(self, rows):
        """Packs a sparse file."""
        size = rows * 4096
        header = json.dumps(
            {"w": {"dtype": "F32", "shape": [rows, 1024], "data_offsets": [0, size]}}
        ).encode()
        self.write("in.safetensors", struct.pack("<Q", len(header)) + header)
        os.truncate(self.folder / "in.safetensors", 8 + len(header) + size)
        return ["pack", self.folder / "in.safetensors", "-o", self.out]

    def stop_while_writing(self, number, variables):
        """Returns the permissions of the files that were in the folder just before."""
        with subprocess.Popen(
            [TOOL, *self.command(1 << 20)],
            env=os.environ | variables,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as child:
            while (
                child.poll() is None and int(Path(f"/proc/{child.pid}/io").read_text().split()[3]) < 1 << 20
            ):
                time.sleep(0.001)
            modes = sorted(path.stat().st_mode & 0o777 for path in self.out.parent.iterdir())
            child.send_signal(number)
        self.assertEqual(child.returncode, -number)
        self.assertEqual(list(self.out.parent.iterdir()), [self.out])
        self.assertEqual(self.out.read_text(), "old")
        return modes

    def test_a_stopped_command_leaves_nothing(self):
        self.out.write_text("old")
        self.out.chmod(0o640)
        for number in (signal.SIGINT, signal.SIGTERM):
            self.stop_while_writing(number, {})
            self.assertEqual(self.stop_while_writing(number, self.nfs), [0o600, 0o640])

    def test_a_killed_command_leaves_nothing(self):
        try:
            os.close(os.open(self.folder, os.O_TMPFILE | os.O_WRONLY))
        except OSError:
            self.skipTest("this file system has no files without a name")
        self.out.write_text("old")
        self.stop_while_writing(signal.SIGKILL, {})

    def test_a_new_file_follows_the_umask_and_a_replaced_one_keeps_its_permissions(self):
        for variables in ({}, self.nfs):
            self.out.unlink(missing_ok=True)
            self.call(*self.command(2), before=lambda: os.umask(0o027), **variables)
            self.assertEqual(self.out.stat().st_mode & 0o777, 0o640)
            for mode in (0o600, 0o444, 0o664):
                self.out.chmod(mode)
                self.call(*self.command(2), before=lambda: os.umask(0o022), **variables)
                self.assertEqual(self.out.stat().st_mode & 0o777, mode)
            self.assertEqual(list(self.out.parent.iterdir()), [self.out])

    @unittest.skipUnless(os.geteuid() == 0, "only root can give a file away")
    def test_a_replaced_file_keeps_its_owner_and_group(self):
        self.out.write_text("old")
        os.chown(self.out, 12345, 54321)
        self.call(*self.command(2))
        self.assertEqual((self.out.stat().st_uid, self.out.stat().st_gid), (12345, 54321))

    def test_a_replaced_file_keeps_its_own_access_list(self):
        self.out.write_text("old")
        try:
            os.setxattr(self.out.parent, "system.posix_acl_default", lets_one_more_user_read())
        except OSError:
            self.skipTest("this file system has no access lists")
        self.call(*self.command(2))
        self.assertNotIn(ACCESS_LIST, os.listxattr(self.out))
        os.setxattr(self.out, ACCESS_LIST, lets_one_more_user_read())
        self.call(*self.command(2))
        self.assertEqual(os.getxattr(self.out, ACCESS_LIST), lets_one_more_user_read())


if __name__ == "__main__":
    unittest.main()
