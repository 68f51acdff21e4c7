"""Threads, other processes, and the start and end of a program."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.utils.data import DataLoader

pytestmark = pytest.mark.filterwarnings("ignore:.*(fork|worker processes)")

SECONDS = 120
FORK = torch.multiprocessing.get_context("fork")

PROGRAM = """
import os, torch, vyre.torch

path = os.environ["VYRE_SOCKET"]
os.environ["VYRE_SOCKET"] = path + ".absent"
torch.manual_seed(1)
assert torch.vyre.is_available() and torch.accelerator.current_stream() == torch.Stream()
assert len(list(torch.utils.data.DataLoader(range(4), pin_memory=True))) == 4
for use in (lambda: torch.ones(2).to("vyre"), torch.vyre.synchronize, torch.vyre.get_device_name):
    try:
        use()
    except RuntimeError as error:
        print(".absent" in str(error), "\\nFix: " in str(error))

os.environ["VYRE_SOCKET"] = path
x = torch.ones(64, 64).to("vyre").requires_grad_()
started = x @ x
torch.vyre.current_stream().query()
(started @ x).sum().backward()
"""


def test_a_program_starts_with_no_daemon_and_ends_with_pending_work():
    command = [sys.executable, "-c", PROGRAM]
    done = subprocess.run(command, capture_output=True, text=True, timeout=SECONDS)
    assert (done.returncode, done.stdout, done.stderr) == (0, "True True\n" * 3, "")


def test_threads_train_at_once_and_update_one_tensor():
    counts = torch.zeros(4, device="vyre")

    def work(index):
        x = torch.full([3], index + 2.0, device="vyre", requires_grad=True)
        for _ in range(10):
            (x * x).sum().backward()
            counts[index] += 1
            counts.add_(1)
            x.grad.cpu()
        return x.grad.tolist()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(4))) == [[20 * (i + 2)] * 3 for i in range(4)]
    assert counts.tolist() == [50] * 4


def child(inherited, requests, answers):
    try:
        answers.put(inherited.tolist())
    except RuntimeError as error:
        answers.put(str(error))
    answers.put(requests.get(timeout=SECONDS) * 2)
    requests.get(timeout=SECONDS)


def test_a_forked_child_has_its_own_connection_and_gets_copies_from_a_queue():
    x, requests, answers = torch.arange(4.0).to("vyre"), FORK.Queue(), FORK.Queue()
    pending = x + 1
    process = FORK.Process(target=child, args=(x, requests, answers), daemon=True)
    process.start()
    requests.put(pending[1:])
    refusal, doubled = answers.get(timeout=SECONDS), answers.get(timeout=SECONDS)
    requests.put(None)
    process.join(SECONDS)
    assert "before fork()" in refusal
    assert (doubled.device, doubled.tolist(), process.exitcode) == (x.device, [4, 6, 8], 0)
    assert pending.tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize("start", [None, "fork", "spawn"])
def test_a_data_loader_with_pinned_memory(start):
    total = torch.zeros(2).to("vyre")
    workers = {"num_workers": 1, "multiprocessing_context": start, "timeout": SECONDS}
    rows = torch.arange(8.0).view(4, 2)
    for batch in DataLoader(rows, 2, shuffle=True, pin_memory=True, **(workers if start else {})):
        total += batch.to("vyre", non_blocking=True).sum(0)
    assert total.tolist() == [12, 16]


def test_a_worker_makes_tensors_on_the_device():
    class Rows(torch.utils.data.Dataset):
        def __len__(self):
            return 2

        def __getitem__(self, index):
            return torch.tensor([index, os.getpid()], device="vyre")

    (batch,) = DataLoader(Rows(), 2, num_workers=1, timeout=SECONDS, multiprocessing_context=FORK)
    assert batch.is_vyre
    assert batch[:, 0].tolist() == [0, 1]
    assert batch[0, 1].item() != os.getpid()


COMPILING = """
import sys, torch, vyre.torch

function = torch.compile(lambda x: x.sin() + 1, mode="reduce-overhead")
assert function(torch.zeros(2, device="vyre")).tolist() == [1, 1]
assert "torch._inductor.compile_fx" not in sys.modules

from torch._inductor.compile_fx import get_patched_config_dict

wanted = get_patched_config_dict({"triton.cudagraphs": True})
assert function.get_compiler_config() == wanted
"""


def test_compiling_for_the_device_does_not_wait_for_inductor_to_be_imported():
    command = [sys.executable, "-W", "error::FutureWarning", "-c", COMPILING]
    subprocess.run(command, check=True, timeout=SECONDS)
