from lab.datasets import write_svmlight


def prepare(fleet):
    (fleet.directory / "www").mkdir()
    write_svmlight(fleet.directory / "www/clicks.svm")
    url = fleet.serve(fleet.directory / "www").url
    fleet.set(
        stack_profile="snapml",
        stack_conda={"distribution": "micromamba"},
        stack_snapml_data=f"{url}/clicks.svm",
        lab_url=url,
    )
