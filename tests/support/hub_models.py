"""Small models of transformers, and their losses by transformers itself."""

import torch
import transformers

transformers.logging.disable_progress_bar()
torch.set_num_threads(1)


def shaken(config):
    """Away from the start, where norms are 1 and attention is flat."""
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(torch.randn_like(parameter), alpha=0.2)
    return model


def windows_of(tokens, context):
    return torch.tensor(list(tokens)).unfold(0, context + 1, context)


def loss_of(model, windows):
    return model(windows[:, :-1], labels=windows[:, 1:], shift_labels=windows[:, 1:].contiguous()).loss


def after_sgd(model, windows, rate):
    """One step on all of them."""
    model.zero_grad()
    loss_of(model, windows).backward()
    return {name: (weight - rate * weight.grad).detach() for name, weight in model.named_parameters()}


def load(folder):
    model, report = transformers.AutoModelForCausalLM.from_pretrained(folder, output_loading_info=True)
    assert not any(report.values()), report
    return model.eval()
