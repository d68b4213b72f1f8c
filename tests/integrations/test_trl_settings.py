import pytest

import episodes
from fakes import run_cli
from tool_env import InputError, load_project
from tool_env.integrations.trl.settings import check_trainable


@pytest.mark.parametrize(
    "overrides",
    [
        ["algorithm.loss_fn=importance_sampling"],
        ["algorithm.drop_uniform_groups=true"],
        ["data.group_size=1"],
        ["data.batch_size=2"],
        ["rollout.temperature=0"],
        ["trainer.micro_batch_size=3"],
        ["trainer.eval_step=5", "data.eval_file="],
        ["model.vllm.tensor_parallel_size=2"],
        ["model.path="],
    ],
)
def test_value_that_training_cannot_honour_is_refused_by_name(tmp_path, overrides):
    folder = episodes.write_project(tmp_path / "till")
    check_trainable(load_project(folder))
    key = overrides[0].partition("=")[0]
    with pytest.raises(InputError, match=f"--set {key}: to train, `{key}`"):
        check_trainable(load_project(folder, overrides))


def test_train_leaves_a_folder_that_is_not_its_own_alone(tmp_path):
    folder = episodes.write_project(tmp_path / "till")
    result = run_cli("train", folder, "--out", folder)
    assert (result.returncode, "is not a run" in result.stderr) == (2, True)
