"""The live view, in tmux."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

import machines
from harness import BUILD, FLOPSIGHT, call, wait_until

pytestmark = pytest.mark.skipif(not shutil.which("tmux"), reason="needs tmux")


class Terminal:

    def __init__(self):
        self.tmux("new-session", "-d", "-x", 80, "-y", 24, "env PS1=ready: bash --norc")
        self.tmux("set", "status", "off")

    def tmux(self, *words):
        result = call("tmux", "-S", Path("socket").resolve(), "-f", "/dev/null", *words)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def shows(self, condition):

        def look():
            self.screen = self.tmux("capture-pane", "-p")
            return condition(self.screen)

        wait_until(look)
        return self.screen

    def state(self):
        return self.tmux("display", "-p", "#{alternate_on} #{cursor_flag}").split()


@pytest.fixture
def terminal():
    made = Terminal()
    yield made
    made.tmux("kill-server")


def test_256_cpus_fit_sort_and_survive_a_resize(terminal):
    machine = machines.x86("GenuineIntel", 6, 0x55, 2, 64)
    machine.add_core_pmu("cpu", machine.cpus, {})
    machine.add_msr()
    ipc = {cpu: machine.counts["I", cpu] / machine.counts["C", cpu] for cpu in machine.cpus}
    ranked = sorted(ipc, key=ipc.get, reverse=True)
    settings = [f"{name}={value}" for name, value in machine.environment(BUILD).items()]
    Path("go").write_text(
        shlex.join(["exec", "env", *settings, FLOPSIGHT, "monitor", "0.1", "-silent"]))
    terminal.press("sh go; echo status $?", "Enter")

    def mapped(screen):
        return [
            int(cell) for line in re.findall(r"^ *\d+:(.*)", screen, re.M) for cell in line.split()]

    def listed(screen):
        return [int(cpu) for cpu in re.findall(r"(?:^| )(\d+) +[01] +\d\.\d\d", screen, re.M)]

    first = terminal.shows(lambda screen: len(mapped(screen)) == 256 and "q quit" in screen)
    assert mapped(first) == [
        round(10 * machine.counts["I", cpu] / machines.TSC) for cpu in machine.cpus]
    later = terminal.shows(lambda screen: screen[:23] != first[:23] and "q quit" in screen)
    assert later.count("CPUs 256") == 1 and "TOTAL" in later

    terminal.press(">", "Right")
    top = listed(terminal.shows(lambda screen: "sort: IPC" in screen))
    assert len(top) > 10 and top == ranked[:len(top)]
    terminal.press("r")
    terminal.shows(lambda screen: listed(screen) == ranked[::-1][:len(top)])

    terminal.tmux("resize-window", "-x", 220, "-y", 60)
    terminal.shows(lambda screen: sorted(listed(screen)) == machine.cpus)
    for width, height in ((3, 2), (30, 8)):
        terminal.tmux("resize-window", "-x", width, "-y", height)
        terminal.shows(
            lambda screen: screen.splitlines()[-1].startswith("q q") and screen[:2] == "20")
    terminal.press("q")
    terminal.shows(lambda screen: "status 0" in screen)
    assert terminal.state() == ["0", "1"]


def test_the_terminal_is_given_back(terminal):
    terminal.press(f"stty -g >before; {FLOPSIGHT} monitor 0.05", "Enter")
    terminal.shows(lambda screen: "q quit" in screen and "UTIL%" in screen)
    assert terminal.state() == ["1", "0"]
    terminal.press("C-z")
    terminal.shows(lambda screen: "Stopped" in screen)
    assert terminal.state() == ["0", "1"]
    terminal.press("fg; stty -g >after; echo status $?", "Enter")
    terminal.shows(lambda screen: "q quit" in screen)
    terminal.press("C-c")
    terminal.shows(lambda screen: "status 0" in screen and "TOTAL" in screen)
    assert Path("before").read_text() == Path("after").read_text()
