"""--model hf:FOLDER, against transformers by itself. Each run imports it several times, so there are few."""

import json

import pytest
import tokenizers
import torch
import transformers
from data_files import assert_refused, write
from gym import CORPUS, small_run
from hub_models import after_sgd, load, loss_of, shaken, windows_of

CONTEXT = 16
TEXT = CORPUS.read_text()[:20_000]
SIZES = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 1, "num_attention_heads": 2}


def trained_tokenizer():
    made = tokenizers.ByteLevelBPETokenizer()
    made.train_from_iterator([TEXT], vocab_size=300, special_tokens=["<s>"], show_progress=False)
    return transformers.PreTrainedTokenizerFast(tokenizer_object=made._tokenizer, bos_token="<s>")


def test_a_pretrained_model_takes_the_step_of_transformers_on_its_own_tokens(gym):
    """A mixture of experts, whose tensors have other names in memory than on the hub."""
    config = transformers.MixtralConfig(vocab_size=320, num_key_value_heads=1, num_local_experts=2, **SIZES)
    theirs, tokenizer = shaken(config), trained_tokenizer()
    for part in (theirs, tokenizer):
        part.save_pretrained(gym.folder / "start")
    texts = {"text/train.txt": TEXT[:300], "text/val.txt": TEXT[1000:1300]}
    write(gym.folder, texts)
    training, validation = (windows_of([0, *tokenizer.encode(text)], CONTEXT) for text in texts.values())

    strategy = "diloco:H=1,optimizer=sgd,optimizer.lr=0.5,outer_optimizer.lr=1,outer_optimizer.momentum=0"
    settings = {
        "nodes": len(training),
        "batch": 1,
        "steps": 1,
        "eval_samples": 99,
        "cores": 1,
        "save": "end/",
    }
    run = gym.run(model=f"hf:start:context={CONTEXT}", data="text", strategy=strategy, **settings)
    ours = load(gym.folder / "end")
    torch.testing.assert_close(
        dict(ours.named_parameters()), after_sgd(theirs, training, 0.5), atol=1e-5, rtol=0
    )
    assert run["val_loss"] == pytest.approx(loss_of(ours, validation).item(), abs=1e-5)
    assert transformers.AutoTokenizer.from_pretrained(gym.folder / "end").encode(TEXT) == tokenizer.encode(
        TEXT
    )
    assert run["config"]["model"] == {"name": "hf:start", "options": {"pretrained": True, "context": CONTEXT}}
    assert run["environment"]["roles"]["head"] == ["lm_head.weight"]


def test_a_configuration_alone_trains_on_domains_of_bytes_as_the_built_in_model_does(gym):
    transformers.LlamaConfig(
        vocab_size=256, max_position_embeddings=CONTEXT, **SIZES | {"num_hidden_layers": 3}
    ).save_pretrained(gym.folder / "bare")
    built_in = (
        f"llama-tiny:layers=1,width=16,hidden=24,kv_heads=2,context={CONTEXT},tied=false,norm_epsilon=1e-6"
    )
    gym.run(model=built_in, save="start.safetensors")
    settings = {
        "data": "cmake-domains",
        "sharding": "by-file",
        "init": "start.safetensors",
        "seed": 3,
        "cores": 1,
    }
    settings["strategy"] = "powersgd:rank=2,optimizer=muon"
    result = gym(*small_run(model="hf:bare:config.num_hidden_layers=1", **settings), "--json")
    assert "starts from its configuration" in result.stderr and "reads text as bytes" in result.stderr
    run, expected = json.loads(result.stdout), gym.run(model=built_in, **settings)
    assert run["data_hash"] == expected["data_hash"] and run["wire_bytes"] == expected["wire_bytes"]
    assert len(run["val_loss_by_domain"]) == 8
    assert run["val_loss_by_domain"] == pytest.approx(expected["val_loss_by_domain"], abs=0.02)


def test_a_saved_tokenizer_stays_apart_where_transformers_would_replace_it(gym):
    config = transformers.Qwen2Config(
        vocab_size=256, num_key_value_heads=1, **SIZES | {"num_hidden_layers": 2}
    )
    config.save_pretrained(gym.folder / "qwen")
    transformers.GenerationConfig(eos_token_id=[0, 7]).save_pretrained(gym.folder / "qwen")
    changes = "config.num_hidden_layers=1,config.tie_word_embeddings=True"
    told = gym(*small_run(model=f"hf:qwen:context=8,{changes}", cores=1, save="end/")).stderr
    assert "end/tokenizer'" in told and not (gym.folder / "end/tokenizer.json").exists()
    assert transformers.AutoTokenizer.from_pretrained(gym.folder / "end/tokenizer").encode("a b") == [
        97,
        32,
        98,
    ]
    saved = load(gym.folder / "end")
    assert len(saved.model.layers) == 1 and saved.lm_head.weight is saved.model.embed_tokens.weight
    assert saved.generation_config.eos_token_id == [0, 7]


def test_a_change_that_another_value_overrides_is_refused(gym):
    stored = {
        "model_type": "llama",
        "rope_theta": 5e5,
        "rope_scaling": {"rope_type": "linear", "factor": 2.0},
    }
    write(gym.folder, {"old/config.json": json.dumps(stored | SIZES)})
    assert_refused(gym, small_run(model='hf:old:config.rope_parameters={"rope_theta":100.0}'), "stays")


def test_an_encoder_is_refused_since_it_sees_its_targets(gym):
    transformers.BertConfig(vocab_size=256, **SIZES).save_pretrained(gym.folder / "bert")
    assert_refused(gym, small_run(model="hf:bert"), "depend on later tokens", "config.is_decoder=true")


def test_weights_that_transformers_would_draw_at_random_are_refused(gym):
    shaken(transformers.LlamaConfig(vocab_size=256, **SIZES)).save_pretrained(gym.folder / "start")
    assert_refused(gym, small_run(model="hf:start:config.num_hidden_layers=2"), "lack 9", "pretrained=false")


def test_what_cannot_be_found_is_refused_with_what_to_give(gym):
    assert_refused(gym, small_run(model="hf:some/model:context=8"), "--local-dir model", "give ./model")
    assert_refused(gym, small_run(model="hf:./absent"), "no folder './absent'")
    assert_refused(gym, small_run(model="some/model"), "hf:some/model")
    assert_refused(gym, small_run(model="hf:some/model:contxt=8"), "Did you mean 'context'")
    write(gym.folder, {"empty/README.md": "x"})
    assert_refused(gym, small_run(model="hf:empty"), "no config.json")
    assert not gym.database.exists()
