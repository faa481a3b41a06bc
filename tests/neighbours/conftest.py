import pytest
import torch


@pytest.fixture
def one_torch_thread():
    """PyTorch's threads spin, which on a busy machine costs minutes."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)
