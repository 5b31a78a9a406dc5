import pytest

from pools.objects import engine_limits


def env(**values):
    secret = {"valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}}
    return [{"name": name} | (secret if value is None else {"value": value}) for name, value in values.items()]


def shell(script, **values):
    return {"command": ["bash", "-c"], "args": [script], "env": env(**values)}


@pytest.mark.parametrize(
    ("container", "limits"),
    [
        ({"args": ["model", "--max-num-seqs=16", "--max-num-batched-tokens=512"]}, (16, 512)),
        ({"args": ["--max_num_seqs", "64", "--max-num-batched-tokens", "8K"]}, (64, 8192)),
        ({"args": ["--max-num-seqs=8", "--enforce-eager", "--max-num-seqs", "32"]}, (32, None)),
        ({"args": ["--max-running-requests", "48", "--chunked-prefill-size", "4096"]}, (48, 4096)),
        ({"args": ["--max-running-requests", "48", "--chunked-prefill-size", "-1"]}, (48, None)),
        ({"command": ["trtllm-serve", "m", "--max_batch_size", "24", "--max_num_tokens", "2048"]}, (24, 2048)),
        ({"args": ["--max-num-seqs=$(SEQS)"], "env": env(SEQS="20")}, (20, None)),
        ({"env": env(VLLM_ADDITIONAL_ARGS="--max-num-seqs 96 --dtype half")}, (96, None)),
        (shell("exec vllm serve m \\\n  --max-num-seqs 12 \\\n  --port 8000"), (12, None)),
        (shell('vllm serve m --max-num-seqs "${SEQS}"', SEQS="40"), (40, None)),
        (shell("vllm serve m --max-num-seqs ${SEQS:-50}"), (50, None)),
        (shell("SEQS=7; vllm serve m --max-num-seqs $SEQS"), (7, None)),
        (shell("vllm serve m --max-num-seqs 1 $EXTRA", EXTRA="--max-num-seqs=$(N)", N="9"), (9, None)),
        (shell("# --max-num-seqs 4 was too few\nvllm serve m --max-num-seqs 8 # not --max-num-seqs 9"), (8, None)),
        (shell("vllm serve m --max-num-seqs ${SEQS:-50}", SEQS=None), (None, None)),
        (shell("vllm serve m --max-num-seqs $((2*N))"), (None, None)),
        ({"args": ["--max-num-seqs=64", "--data-parallel-size=4"]}, (None, None)),
        ({"args": ["--max-num-seqs=0"]}, (None, None)),
        ({"args": ["--max-model-len=1024"]}, (None, None)),
    ],
)
def test_a_servers_limits_are_read_wherever_they_are_written(container, limits):
    assert engine_limits.read([{"args": ["--port=9"]}, container]) == limits


def test_variables_that_hold_each_other_do_not_grow_without_bound():
    assert engine_limits.read([shell("--max-num-seqs 3 " + "$A " * 5000, A="$A " * 5000)]).running == 3
