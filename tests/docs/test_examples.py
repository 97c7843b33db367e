"""Every command in the manual and in `--help` runs, as do the examples in Python."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest

import vedette
from tests.docs.desk import LOOKUPS, SCAN, lay_out
from tests.documented import PAGES, blocks, commands
from tests.namespaces import add_pair, own_network, send
from vedette.cli import COMMANDS, run
from vedette.learn.avtp import causal, windowed

# These install or reconfigure things, or else have tests of their own that read the same lines.
NOT_RUN_HERE = re.compile(
    r"(git|cd|make|\.|pip|uv|python3?|useradd|cp|install|systemctl) .*"
    r"|vedette (federate|reproduce|demo).*"
)
TOOLS = "mkdir", "cmake", "arm-none-eabi-gcc"
LIVE = re.compile(r" -i | --follow ")
EPOCHS = 2


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")


@pytest.fixture(autouse=True)
def short_automotive_training(monkeypatch):
    """It takes minutes whatever the input's size, and no option says otherwise."""
    monkeypatch.setattr(windowed, "QUICK", replace(windowed.QUICK, epoch_windows=32))
    monkeypatch.setattr(windowed, "CHECKED_WINDOWS", 32)
    monkeypatch.setattr(causal, "SCENES_PER_EFFORT", 30)


def smaller(arguments):
    """The last of a repeated option counts."""
    if arguments[0] == "simulate":
        return [*arguments, "--records", "100000" if "network" in arguments else "5000"]
    if arguments[0] == "train" and not {"--benign-only", "--from"} & {*arguments}:
        return [*arguments, "--epochs", str(EPOCHS), "--effort", "1"]
    return arguments


def runnable(lines):
    """With system folders and environments moved to the test's own."""
    local = (re.sub(r"(?<= )/(?=opt/|var/)|^(sudo )?\S*/bin/", "", line) for line in lines)
    return [line for line in local if not NOT_RUN_HERE.fullmatch(line)]


def execute(lines, model):
    for line in runnable(lines):
        lay_out(line, model)
        program, *arguments = shlex.split(line)
        if not shutil.which(program):
            pytest.skip(f"needs {program}")
        if LIVE.search(line):
            execute_live(re.sub(r"^timeout \w+ ", "", line))
        elif program == "vedette":
            assert run(smaller(arguments)) == 0, line
        else:
            assert program in TOOLS, f"is it safe to run this? {line}"
            subprocess.run(line, shell=True, check=True, stdin=subprocess.DEVNULL)


def execute_live(line):
    """Until it has started and been sent traffic; then as if by Ctrl-C."""
    with own_network():
        add_pair("eth0", "far")
        # `timeout` passes the signal on to the whole pipeline, as a terminal would.
        script = ["timeout", "--preserve-status", "300", "bash", "-c", f"trap : INT; {line}"]
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        with subprocess.Popen(script, **options) as process:
            said = []
            for note in process.stdout:
                said.append(note)
                if note.startswith(("Watching", "tcpdump: listening")):
                    send(LOOKUPS + SCAN, "far")
                # A pipe's reader says nothing before its first alert.
                if re.match('.*"state":..new' if "|" in line else "Watching|Listening", note):
                    process.send_signal(signal.SIGINT)
    assert process.returncode == 0, said


@pytest.mark.parametrize("page", [page for page in PAGES if runnable(commands(page))])
def test_a_pages_commands_run_in_order(page, model):
    execute(commands(page), model)


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_examples_that_run(command, model, capsys):
    assert run([command, "--help"]) == 0
    examples = re.findall(r"(?m)^ +(?:Example: )?(vedette .*)", capsys.readouterr().out)
    assert examples
    # The pages' lines have a test above.
    printed = {line for page in PAGES for line in commands(page)}
    execute([line for line in examples if line not in printed], model)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")])
def test_a_pages_python_runs(page, model, monkeypatch):
    monkeypatch.setattr(vedette, "train", partial(vedette.train, epochs=EPOCHS))
    lay_out(program := "".join(blocks(page, "python")), model)
    exec(program, {})
