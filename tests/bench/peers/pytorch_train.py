"""Times PyTorch's training steps, and prints one JSON line for each form as it finishes.

usage: pytorch_train.py ENCODER_DIRECTORY BATCHES_JSON DEVICE FORM...
BATCHES_JSON has `mixed` and `fixed`, each a list of batches of token ids. All `fixed` batches have one shape.
"""

import json
import sys
import time

import torch
import transformers

encoder_directory, batches_path, device, *forms = sys.argv[1:]
with open(batches_path) as file:
    batches = json.load(file)
transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()
# cuDNN's attention builds a plan for each new shape, which makes mixed lengths several times slower.
torch.backends.cuda.enable_cudnn_sdp(False)
# This imports the architecture's module, which is start-up and so stays out of the loading time.
model_class = transformers.MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING[type(transformers.AutoConfig.from_pretrained(encoder_directory))]


def measure_seconds(operation):
    """Returns the time that `operation` takes, including the GPU work that it queues."""
    start = time.perf_counter()
    operation()
    if device == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - start


def create_inputs(batch, padded_length=None):
    length = padded_length or max(map(len, batch))
    return {
        "input_ids": torch.tensor([text + [0] * (length - len(text)) for text in batch], device=device),
        "attention_mask": torch.tensor([[1] * len(text) + [0] * (length - len(text)) for text in batch], device=device),
        "labels": torch.arange(len(batch), device=device) % 2,
    }


class Trainer:
    def __init__(self, form):
        self.form = form

    def load_model(self):
        self.model = model_class.from_pretrained(encoder_directory).to(device).train()
        self.optimizer = torch.optim.AdamW(self.model.parameters(), lr=2e-5, weight_decay=0, fused=True, capturable=self.form == "graph")

    def run_step(self, input_ids, labels, attention_mask=None):
        self.optimizer.zero_grad()
        # A CUDA graph cannot capture autocast's cache of converted weights.
        with torch.autocast(device, torch.bfloat16, enabled=self.form not in ("eager", "padded"), cache_enabled=self.form != "graph"):
            logits = self.model(input_ids, attention_mask=attention_mask).logits
        torch.nn.functional.cross_entropy(logits.float(), labels).backward()
        torch.nn.utils.clip_grad_norm_(self.model.parameters(), 1.0)
        self.optimizer.step()

    def run_steps(self, steps):
        for inputs in steps:
            self.run_step(**inputs)


def measure_mixed_lengths(trainer):
    """Returns the seconds of the warm-up and of the steps. The inputs are on the device before either starts."""
    steps = [create_inputs(batch, 512 if trainer.form == "padded" else None) for batch in batches["mixed"]]
    # Any new shape may trigger a compilation.
    warmup_steps = steps if trainer.form == "compiled" else steps[: 20 if device == "cuda" else 2]
    return measure_seconds(lambda: trainer.run_steps(warmup_steps)), measure_seconds(lambda: trainer.run_steps(steps))


def measure_cuda_graph(trainer):
    """The same for the fixed shape, with the whole step in one CUDA graph. No text is padded, so there is no mask."""
    steps = [create_inputs(batch) for batch in batches["fixed"]]
    static_inputs = {"input_ids": steps[0]["input_ids"].clone(), "labels": steps[0]["labels"]}
    graph = torch.cuda.CUDAGraph()

    def capture_graph():
        # Compilation and the optimizer's lazy state must precede the capture, on a stream other than the default.
        warmup_stream = torch.cuda.Stream()
        warmup_stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(warmup_stream):
            trainer.run_steps([static_inputs] * 3)
        torch.cuda.synchronize()
        trainer.optimizer.zero_grad()
        with torch.cuda.graph(graph):
            trainer.run_step(**static_inputs)
        graph.replay()

    def replay_steps():
        for inputs in steps:
            static_inputs["input_ids"].copy_(inputs["input_ids"])
            graph.replay()

    return measure_seconds(capture_graph), measure_seconds(replay_steps)


for form in forms:
    trainer = Trainer(form)
    load_seconds = measure_seconds(trainer.load_model)
    if form in ("compiled", "graph"):
        trainer.model = torch.compile(trainer.model, dynamic=form == "compiled")
    warmup_seconds, step_seconds = (measure_cuda_graph if form == "graph" else measure_mixed_lengths)(trainer)
    print(json.dumps({"form": form, "loadSeconds": load_seconds, "warmupSeconds": warmup_seconds, "stepSeconds": step_seconds}), flush=True)
