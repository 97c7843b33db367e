"""Objects and cross-compiled C, run under QEMU."""

import re
import subprocess

import pytest

import vedette
from tests import graphs
from tests.export import devices
from tests.export.devices import case, need
from vedette.cli import run
from vedette.compiler.target import DEVICES
from vedette.errors import VedetteError
from vedette.export import Program, objects
from vedette.export.emulate import packed
from vedette.model import Model

# The three Cortex-A cores differ only in the order of their instructions.
_FEW = ("network", "int8_network", "boosted")
OBJECTS = [
    (name, target)
    for name in devices.MODELS
    for target in DEVICES
    if target not in ("cortex-a53", "cortex-a57") or name in _FEW
    if name not in ("automotive", "drone") or target in ("cortex-m4", "cortex-a72")
]
# It stands in for a board's own start-up code: a stack, the floating-point unit, and an exit.
BOARD = """
#include "model.h"
static const uint8_t frames[][58] = {FRAMES};
static void ask_host(int request, const void *argument)
{
    register int r0 __asm__("r0") = request;
    register const void *r1 __asm__("r1") = argument;
    __asm__ volatile("bkpt 0xAB" : "+r"(r0) : "r"(r1) : "memory");
}
__attribute__((noinline)) static void judge_frames(void)
{
    model_state state;
    float probabilities[MODEL_CLASS_COUNT], score;
    model_init(&state);
    for (size_t i = 0; i < sizeof frames / 58; i++) {
        const int digit = '0' + model_step(&state, frames[i], 58, probabilities, &score);
        ask_host(3, &digit);
    }
}
void reset(void)
{
    *(volatile uint32_t *)0xE000ED88 |= 0xF << 20;
    judge_frames();
    ask_host(0x18, (void *)0x20026);
}
__attribute__((section(".vectors"))) void *const vectors[] = {(void *)0x20002000, reset};
"""
BOARD_MEMORY = """
MEMORY { flash : ORIGIN = 0, LENGTH = 64K }
SECTIONS { .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) } > flash }
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("CC", raising=False)
    return tmp_path


def traced(runner, program, parts, rows, folder, what):
    executable = runner.link(program, parts, folder)
    options = ["-singlestep"] * (what == "exec") + ["-d", f"{what},nochain", "-D", folder / "log"]
    runner.start(executable, packed(program, rows), options)
    return (folder / "log").read_text()


def assert_within_footprint(runner, program, parts, rows, folder):
    code, data, zeroed = map(int, subprocess.check_output(["size", parts[0]]).split()[6:9])
    assert (data, zeroed) == (0, 0)
    assert program.footprint.flash_bytes / 2 < code <= program.footprint.flash_bytes
    registers = traced(runner, program, parts, rows[:1], folder, "cpu")
    stack_pointers = [int(text, 16) for text in re.findall(r"R13=(\w+)", registers)]
    assert max(stack_pointers) - min(stack_pointers) <= program.footprint.stack_bytes


@pytest.mark.parametrize(("name", "target"), OBJECTS)
def test_an_object_agrees_and_keeps_its_footprint(folder, name, target):
    (program, rows), runner = case(name), devices.runner(target)
    (path := folder / "model.o").write_bytes(objects.to_object(program, DEVICES[target]))
    graphs.assert_agrees(program.detector, rows, runner.run(program, [path], rows))
    if target == "cortex-m4" and name != "int8_frames":  # whose trace would fill a disk
        assert_within_footprint(runner, program, [path], rows, folder)


@pytest.mark.parametrize(("name", "target"), [p for p in OBJECTS if p[1] in devices.COMPILERS])
def test_cross_compiled_c_agrees_and_keeps_its_footprint(folder, name, target):
    (program, rows), runner = case(name), devices.runner(target)
    parts = devices.cross_compiled(program.detector, devices.COMPILERS[target], folder)
    graphs.assert_agrees(program.detector, rows, runner.run(program, parts, rows))
    if target == "cortex-m4" and name != "int8_frames":
        assert_within_footprint(runner, program, parts, rows, folder)


@pytest.mark.parametrize("name", ["automotive", "drone"])
def test_the_built_in_detectors_fit_64_kb_of_flash_and_8_kb_of_ram(name):
    footprint = case(name)[0].footprint
    assert footprint.flash_bytes <= 64 << 10
    assert footprint.ram_bytes <= 8 << 10


@pytest.fixture(scope="module")
def frames(tmp_path_factory):
    path = tmp_path_factory.mktemp("frames") / "frames.pcap"
    assert run(["simulate", "avtp", "-o", str(path), "--records", "2000"]) == 0
    return vedette.load("builtin:avtp").features(path)


@pytest.mark.parametrize(("target", "most"), [("cortex-a72", 2_000), ("cortex-m4", 15_000)])
def test_the_automotive_detector_takes_few_instructions_a_frame(folder, frames, target, most):
    program, runner = case("automotive")[0], devices.runner(target)
    if not runner.is_emulated:
        pytest.skip("it is this machine's own CPU")
    parts = [objects.to_object(program, DEVICES[target])]
    assert 100 < traced(runner, program, parts, frames[:20], folder, "exec").count("\n") / 20 < most


def test_the_automotive_object_runs_on_a_bare_cortex_m4(folder, frames):
    need("arm-none-eabi-gcc", "qemu-system-arm")
    model = vedette.load("builtin:avtp")
    model.export("model", "object", target="cortex-m4")
    first = max(0, int(model.verdicts(frames)[2].argmax()) - 200)
    frames = frames[first : first + 400]
    listed = ",".join("{" + ",".join(map(str, frame)) + "}" for frame in frames.astype(int))
    (folder / "board.c").write_text(BOARD.replace("FRAMES", listed))
    (folder / "board.ld").write_text(BOARD_MEMORY)
    build = ["-O1", "-ffreestanding", "-nostdlib", "-Tboard.ld", "board.c", "model.o"]
    subprocess.run([*devices.M4_GCC, *build], check=True)
    board = ["-M", "mps2-an386", "-display", "none", "-nic", "none", "-semihosting"]
    done = subprocess.run(
        ["qemu-system-arm", *board, "-kernel", "a.out"], capture_output=True, check=True, timeout=60
    )
    expected = "".join(map(str, model.verdicts(frames)[2][:, 0]))
    assert set(expected) == {"0", "1"}
    assert done.stderr.decode().splitlines()[-1] == expected


@pytest.mark.parametrize(
    ("target", "facts"),
    [
        ("cortex-m4", ["Tag_ABI_VFP_args: VFP registers", "Tag_CPU_arch: v7E-M"]),
        ("rv32imc", ["ELF32", "RVC, soft-float ABI"]),
        ("rv64gc", ["ELF64", "RVC, double-float ABI"]),
    ],
)
def test_an_object_has_the_calling_convention_of_its_target(folder, target, facts):
    need("readelf")
    (folder / "model.o").write_bytes(objects.to_object(case("linear")[0], DEVICES[target]))
    described = subprocess.check_output(["readelf", "-h", "-A", "model.o"], text=True)
    assert [fact for fact in facts if fact not in described] == []


def test_an_object_has_the_header_of_the_c_and_does_all_that_it_declares(folder):
    need("cc")
    if devices.runner("x86-64").is_emulated:
        pytest.skip("not an x86-64 machine")
    (folder / "main.c").write_text("""
        #include <stdio.h>
        #include "table.h"
        #include "frames.h"
        int main(void) {
            const uint8_t frame[26] = {[12] = 0x22, [13] = 0xF0, [18] = 1, [25] = 2};
            uint64_t id = 0;
            int found = frames_stream_id(frame, 26, &id) + 2 * frames_stream_id(frame, 25, &id);
            printf("%d %llx %s %s %d %g %g %g", found, (unsigned long long)id, table_input_names[1],
                   frames_class_names[1], table_class_is_attack[2], table_category(0, " UDP"),
                   table_category(0, "x"), table_category(0, NULL));
        }
    """)
    headers = []
    for to, target, suffix in (("c", None, "c"), ("object", "x86-64", "o")):
        Model(graphs.detector("linear")).export("table", to, target=target)
        Model(graphs.frame_detector()).export("frames", to, target=target)
        headers.append([(folder / name).read_bytes() for name in ("table.h", "frames.h")])
        built = subprocess.run(
            ["cc", "main.c", f"table.{suffix}", f"frames.{suffix}"], capture_output=True, check=True
        )
        assert built.stderr == b""
        assert subprocess.check_output("./a.out") == b"1 100000000000002 x1 attack 1 1 1 -1 nan"
    assert headers[0] == headers[1]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("linear", ["c"]),
        ("int8_frames", ["c"]),
        ("tracker", ["object", "--target", "x86-64"]),
    ],
)
def test_the_example_builds_with_cmake_and_runs(folder, name, options):
    need("cmake", "cc")
    if "x86-64" in options and devices.runner("x86-64").is_emulated:
        pytest.skip("not an x86-64 machine")
    Model(case(name)[0].detector).save("z.vdt")
    assert run(["export", "z.vdt", "-o", "my ids", "--to", *options]) == 0
    strict = "-DCMAKE_C_FLAGS=-Wall -Wextra -Werror -pedantic"
    subprocess.run(["cmake", "-S", "my ids_example", "-B", "build", strict], check=True)
    subprocess.run(["cmake", "--build", "build"], check=True)
    printed = subprocess.check_output("build/my_ids_example", text=True)
    assert re.fullmatch(r"(benign|attack \d), score [01]\.\d{3}\n", printed)


def test_a_later_export_leaves_the_example_alone(folder):
    model = Model(graphs.detector("linear"))
    model.export("ids", "c")
    (folder / "ids_example/main.c").write_text("mine")
    model.export("ids", "c")
    assert (folder / "ids_example/main.c").read_text() == "mine"


def test_an_object_that_cannot_run_here_is_written_and_called_unchecked(
    folder, monkeypatch, capsys
):
    Model(graphs.detector("linear")).save("z.vdt")
    monkeypatch.setenv("PATH", "")
    assert run(["export", "z.vdt", "--to", "object", "--target", "rv64gc", "-o", "ids.o"]) == 0
    assert "unchecked: there is no ld.lld or qemu-riscv64" in " ".join(
        capsys.readouterr().err.split()
    )
    assert (folder / "ids.o").read_bytes().startswith(b"\x7fELF")


def test_a_wrong_object_leaves_no_file(folder, monkeypatch):
    devices.runner("cortex-m4")
    other, to_object = Program(graphs.detector("linear", seed=1), "ids"), objects.to_object
    monkeypatch.setattr(objects, "to_object", lambda _, target: to_object(other, target))
    with pytest.raises(VedetteError, match="disagrees with the model"):
        Model(graphs.detector("linear")).export("ids", "object", target="cortex-m4")
    assert not list(folder.iterdir())


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["object"], "needs a --target"),
        (["object", "--target", "z80"], "the targets are x86-64, cortex-a53"),
        (["c", "--target", "cortex-m4"], "--target goes with --to object"),
    ],
)
def test_a_target_goes_with_an_object(capsys, options, cause):
    Model(graphs.detector("linear")).save("z.vdt")
    assert run(["export", "z.vdt", "-o", "ids", "--to", *options]) == 2
    assert cause in capsys.readouterr().err
