from pathlib import Path

from tests.support.isolated import run_isolated


def test_the_broker_in_a_network_of_its_own(tmp_path):
    run_isolated(Path(__file__).with_name("isolated_broker.py"), tmp_path)


def test_the_agent_and_the_doctor_in_a_network_of_their_own(tmp_path):
    run_isolated(Path(__file__).with_name("isolated_agent.py"), tmp_path)
