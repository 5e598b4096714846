import psutil
import pytest
import torch

from motiontune.devices import free_memory, pick_device, total_memory, within_memory
from motiontune.errors import InputError

CPU = torch.device("cpu")


@pytest.fixture
def system(tmp_path, monkeypatch):
    def write(groups, files):
        named = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
        for name, text in {"proc/self/cgroup": groups, **named}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text + "\n")

    monkeypatch.setattr("motiontune.devices._ROOT", tmp_path)
    return write


@pytest.mark.parametrize(
    ("groups", "limit", "stat", "names"),
    [
        ("0::/", "memory.max", "memory.stat", "anon 200\nfile 700\nshmem 100"),
        ("0::/job/step", "job/memory.max", "job/memory.stat", "anon 300\nfile 600"),
        (
            "5:cpu,cpuacct:/docker/a\n4:memory:/docker/a\n0::/",
            "memory/memory.limit_in_bytes",
            "memory/memory.stat",
            "rss 5\ntotal_cache 700\ntotal_rss 200\ntotal_shmem 100",
        ),
    ],
)
def test_a_containers_limit_bounds_main_memory(system, groups, limit, stat, names):
    system(groups, {limit: "1000", stat: names, "job/step/memory.max": "max"})
    assert (free_memory(CPU), total_memory(CPU)) == (700, 1000)


def test_without_a_limit_main_memory_is_the_machines(system):
    assert total_memory(CPU) == psutil.virtual_memory().total
    system("0::/", {"memory.max": "max"})
    assert total_memory(CPU) == psutil.virtual_memory().total


def test_the_environment_names_the_device_unless_the_caller_does(monkeypatch):
    monkeypatch.setattr("torch.accelerator.current_accelerator", lambda **_: torch.device("cuda"))
    monkeypatch.setenv("MOTIONTUNE_DEVICE", "cpu")
    assert (pick_device().type, pick_device("cuda").type) == ("cpu", "cuda")
    monkeypatch.setenv("MOTIONTUNE_DEVICE", "")
    assert pick_device().type == "cuda"
    monkeypatch.setenv("MOTIONTUNE_DEVICE", "gpu")
    with pytest.raises(InputError, match="Choose from: cpu, cuda"):
        pick_device()


@pytest.mark.parametrize("allocate", [torch.empty, bytearray])
def test_running_out_of_main_memory_is_said_to_be_that(allocate):
    with pytest.raises(InputError, match=r"^Main memory ran out\. Less\."), within_memory("Less."):
        allocate(2**58)
