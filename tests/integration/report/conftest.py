import pytest
from lab.local_hosts import create_inventory_writer


@pytest.fixture
def inventory_of(tmp_path):
    return create_inventory_writer(tmp_path)
