import os
import re
import select
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from fleet import fleet, listed
from harness import riband, wait_until

PAGE = (Path(__file__).parents[2] / "docs" / "other-languages.md").read_text()
CALLS = re.findall(r"^riband run -- .*$", PAGE, re.MULTILINE)


def shell(command, folder, **variables):
    env = {"PATH": f"{Path(riband()).parent}:{os.environ['PATH']}", **variables}
    subprocess.run(["sh", "-c", command], cwd=folder, env=env, timeout=60, check=True)


@contextmanager
def started(command, folder, **streams):
    with subprocess.Popen(command, cwd=folder, **streams) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize("client", ["curl", "python3", "node"])
def test_the_manuals_commands_get_past_a_failing_instance(tmp_path, client):
    [command] = [it for it in CALLS if it.split()[3] == client]
    with fleet(2) as (failing, healthy):
        sample = PAGE.split("```properties\n")[1].split("```")[0]
        sample = sample.replace("localhost:8081", failing.address)
        sample = sample.replace("localhost:8082", healthy.address)
        (tmp_path / "application.properties").write_text(sample)
        failing.status = 503
        shell(command, tmp_path)
        assert healthy.requests == [("GET", "/hello", 200)]


def test_other_hosts_are_reached_as_before_and_without_retries(tmp_path):
    with fleet(3) as (service, other, proxy):
        (tmp_path / "application.properties").write_text(listed("hello", [service]))
        other.status = 503
        shell(f"riband run -- curl -sS --noproxy '' http://{other.address}/direct", tmp_path)
        assert other.requests == [("GET", "/direct", 503)]

        urls = f"http://{other.address}/proxied http://hello/by-name $RIBAND_URL_HELLO/by-url"
        command = f"riband run -- sh -c 'curl -sS {urls}'"
        shell(command, tmp_path, http_proxy=f"http://{proxy.address}")
        assert [path for _, path, _ in proxy.requests] == [f"http://{other.address}/proxied"]
        assert [path for _, path, _ in service.requests] == ["/by-name", "/by-url"]


ON_A_TERMINAL = """
import os, signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
print("foreground" if os.tcgetpgrp(0) == os.getpgrp() else "background", flush=True)
print("read", input(), flush=True)
first = signal.sigwaitinfo([signal.SIGINT])
print("again" if signal.sigtimedwait([signal.SIGINT], 0.5) else "once", flush=True)
print("sent by", "riband" if signal.sigwaitinfo([signal.SIGINT]).si_pid else "nobody", flush=True)
"""


def test_the_program_has_the_terminal_and_gets_ctrl_c_once(tmp_path):
    keyboard, terminal = os.openpty()
    screen = bytearray()

    def shows(text):
        if select.select([keyboard], [], [], 0.1)[0]:
            screen.extend(os.read(keyboard, 4096))
        return text in screen

    command = ["setsid", "--ctty", riband(), "run", "--", sys.executable, "-c", ON_A_TERMINAL]
    with started(command, tmp_path, stdin=terminal, stdout=terminal, stderr=terminal) as process:
        wait_until(lambda: shows(b"foreground"), "the program")
        os.write(keyboard, b"a line\n")
        wait_until(lambda: shows(b"read a line"), "the program to read")
        os.write(keyboard, b"\x03")
        wait_until(lambda: shows(b"once") or shows(b"again"), "Ctrl-C")
        assert b"once" in screen
        process.send_signal(signal.SIGINT)
        wait_until(lambda: shows(b"sent by riband"), "the signal that was only riband's")
        assert process.wait(30) == 0


COUNTS_HANG_UPS = """
import os, pathlib, signal
signal.signal(signal.SIGHUP, lambda *_: None)
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])
pathlib.Path("ready").touch()
senders = [signal.sigwaitinfo([signal.SIGHUP]).si_pid]
while again := signal.sigtimedwait([signal.SIGHUP], 1):
    senders.append(again.si_pid)
pathlib.Path("senders").write_text(" ".join("riband" if it else "kernel" for it in senders))
"""


@pytest.mark.parametrize(
    ("shell_line", "sender"),
    [('"$@"; exit', "kernel"), ('exec "$@"', "riband")],
    ids=["below a shell", "as the session's leader"],
)
def test_a_terminals_hang_up_reaches_the_program_once(tmp_path, shell_line, sender):
    keyboard, terminal = os.openpty()
    run = [riband(), "run", "--", sys.executable, "-c", COUNTS_HANG_UPS]
    without_nohup = ["env", "--default-signal=HUP"]
    command = [*without_nohup, "setsid", "--ctty", "sh", "-c", shell_line, "sh", *run]
    with started(command, tmp_path, stdin=terminal):
        wait_until((tmp_path / "ready").exists, "the program")
        os.close(keyboard)
        assert wait_until((tmp_path / "senders").read_text, "the program to end") == sender


AS_PID_1 = """
trap 'exit 9' TERM
(sleep 0.1 & echo $! > orphan)
while [ -e /proc/$(cat orphan) ]; do sleep 0.05; done
cat /proc/1/comm
while :; do sleep 0.05; done
"""


def test_as_pid_1_it_leaves_no_zombie_and_passes_sigterm_on(tmp_path):
    namespace = ["unshare", "--user", "--map-root-user", "--pid", "--kill-child", "--mount-proc"]
    command = [*namespace, riband(), "run", "--", "sh", "-c", AS_PID_1]
    with started(command, tmp_path, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"riband\n"
        first = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text()
        os.kill(int(first), signal.SIGTERM)
        assert process.wait(30) == 9
