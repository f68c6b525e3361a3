"""The Python environments that tools/setup makes for the tests."""


def test_only_the_tests_get_pytorch_and_they_run_beside_it(machine):
    machine.setup()
    assert "pytorch" not in (machine.folder / "installs").read_text()
    for _ in range(2):
        machine.setup("--tests")
    folders = {"DRIFT_TEST_PYTHON": "test-python", "DRIFT_OTHER_TORCH": "other-torch"}
    for install, (option, folder) in zip(machine.cuda_installs, folders.items(), strict=True):
        prefix = machine.deps / folder
        assert f"--prefix {prefix} " in install and " pytorch-cpu=" in install
        assert machine.options[option] == f"{prefix}/bin/python3"
