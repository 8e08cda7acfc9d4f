"""An ssh server and a Slurm cluster of one node. They listen on loopback, and keep their files in one folder."""

import getpass
import ipaddress
import os
import shlex
import socket
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

from package.outside import StepFailed, run

LOOPBACK = "127.0.0.1"


def free_port():
    with socket.create_server((LOOPBACK, 0)) as server:
        return server.getsockname()[1]


class Servers(ExitStack):
    """`variables` is the environment in which ssh, scp and sbatch reach these servers, and no others."""

    def __init__(self, folder, path):
        super().__init__()
        self.folder = folder
        for name in ("bin", "home", "state", "spool"):
            (folder / name).mkdir()
        self.variables = {
            "PATH": f"{folder / 'bin'}:{path}",
            "HOME": str(folder / "home"),
            "SLURM_CONF": str(folder / "slurm.conf"),
        }

    def write(self, name, *lines):
        (self.folder / name).write_text("".join(line + "\n" for line in lines))
        return self.folder / name

    def start(self, *command, is_ready):
        log = self.folder / (Path(command[0]).name + ".log")
        with log.open("w") as output:
            words, environment = [str(word) for word in command], os.environ | self.variables
            server = subprocess.Popen(words, env=environment, stdout=output, stderr=output)
        self.callback(server.wait)
        self.callback(server.terminate)
        deadline = time.monotonic() + 120
        while not is_ready():
            if server.poll() is not None or time.monotonic() > deadline:
                raise StepFailed(f"{command[0]} did not start:\n{log.read_text()}")
            time.sleep(0.1)

    def listens(self, port):
        """Fails if it does so beyond this machine."""
        sockets = run("ss", "--no-header", "--numeric", "--listening", "--tcp", f"sport = :{port}")
        addresses = [line.split()[3] for line in sockets.splitlines()]
        if not all(address.startswith("127.") for address in addresses):
            raise StepFailed(f"a server listens on {addresses}")
        return bool(addresses)

    def start_ssh(self, client_config=""):
        """Every host name leads to it."""
        folder, port = self.folder, free_port()
        for key in ("host_key", "user_key"):
            run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key)
        self.write("known_hosts", "ours " + (folder / "host_key.pub").read_text())
        client = self.write(
            "ssh_config",
            f"HostName {LOOPBACK}",
            f"Port {port}",
            "HostKeyAlias ours",
            f"UserKnownHostsFile {folder}/known_hosts",
            f"IdentityFile {folder}/user_key",
            "IdentitiesOnly yes",
            "IdentityAgent none",
            "BatchMode yes",
            client_config,
        )
        for name in ("ssh", "scp"):
            line = shlex.join([f"/usr/bin/{name}", "-F", str(client)])
            self.write(f"bin/{name}", "#!/bin/sh", f'exec {line} "$@"').chmod(0o755)
        server = self.write(
            "sshd_config",
            f"ListenAddress {LOOPBACK}:{port}",
            f"HostKey {folder}/host_key",
            f"AuthorizedKeysFile {folder}/user_key.pub",
            "AuthenticationMethods publickey",
            "StrictModes no",  # which would refuse any folder under /tmp
            "PidFile none",
            "Subsystem sftp internal-sftp",
            "SetEnv " + " ".join(f'"{name}={value}"' for name, value in self.variables.items()),
        )
        # As root, sshd insists on this empty folder, which its service would have made.
        if os.getuid() == 0 and not (jail := Path("/run/sshd")).exists():
            jail.mkdir()
            self.callback(jail.rmdir)
        self.start("/usr/sbin/sshd", "-D", "-e", "-f", server, is_ready=lambda: self.listens(port))

    def start_slurm(self):
        # Slurm listens either everywhere, or where the machine's own name leads.
        host = socket.gethostname()
        address = socket.gethostbyname(host)
        if not ipaddress.ip_address(address).is_loopback:
            raise StepFailed(f"Slurm would listen on {address}; give {host} a loopback address in /etc/hosts")
        folder, user, node = self.folder, getpass.getuser(), host.split(".")[0]
        munge, controller_port, node_port = folder / "munge.socket", free_port(), free_port()
        run("/usr/sbin/mungekey", "--create", "--keyfile", folder / "munge.key")
        files = [f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "seed")]
        folder.chmod(0o711)  # munged wants a path to its socket that anyone can follow
        self.start("/usr/sbin/munged", "--foreground", f"--socket={munge}", *files, is_ready=munge.exists)
        self.write(
            "slurm.conf",
            "ClusterName=test",
            f"SlurmctldHost={node}({address})",
            f"SlurmctldPort={controller_port}",
            f"SlurmdPort={node_port}",
            "CommunicationParameters=NoCtldInAddrAny,NoInAddrAny",
            f"SlurmUser={user}",
            f"SlurmdUser={user}",
            f"AuthInfo=socket={munge}",
            f"StateSaveLocation={folder}/state",
            f"SlurmdSpoolDir={folder}/spool",
            f"SlurmctldPidFile={folder}/slurmctld.pid",
            f"SlurmdPidFile={folder}/slurmd.pid",
            "ProctrackType=proctrack/linuxproc",
            "MailProg=/bin/true",
            "SchedulerParameters=batch_sched_delay=0",
            f"NodeName={node} NodeAddr={address}",
            f"PartitionName=all Nodes={node} Default=YES",
        )
        self.start("/usr/sbin/slurmctld", "-D", is_ready=lambda: self.listens(controller_port))
        self.start("/usr/sbin/slurmd", "-D", is_ready=lambda: self.listens(node_port))
        self.callback(run, "scancel", "--user", user, **self.variables)
