"""Runs the given training steps in float32, and prints their losses and the test probabilities as JSON.

usage: pytorch_learn.py ENCODER_DIRECTORY TASK_JSON
TASK_JSON has the initial weights of `head`, `steps` and `testSequences`.
"""

import itertools
import json
import sys

import torch
import transformers

encoder_directory, task_path = sys.argv[1:]
with open(task_path) as file:
    task = json.load(file)
transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()
torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"
model = transformers.AutoModelForSequenceClassification.from_pretrained(encoder_directory, dtype=torch.float32).to(device)
# BERT's head has other names in Transformers, so it keeps its own initialization.
for name, parameter in model.named_parameters():
    if name in task["head"]:
        parameter.data = torch.tensor(task["head"][name], dtype=torch.float32, device=device).reshape(parameter.shape)


def compute_logits(sequences):
    input_ids = torch.nn.utils.rnn.pad_sequence([torch.tensor(ids) for ids in sequences], batch_first=True)
    attention_mask = torch.arange(input_ids.shape[1]) < torch.tensor([len(ids) for ids in sequences])[:, None]
    return model(input_ids.to(device), attention_mask=attention_mask.to(device)).logits


model.train()
optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0, fused=True)
losses = []
for step in task["steps"]:
    optimizer.param_groups[0]["lr"] = step["learningRate"]
    optimizer.zero_grad()
    loss = torch.nn.functional.cross_entropy(compute_logits(step["sequences"]), torch.tensor(step["labels"], device=device))
    loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    losses.append(loss.item())

model.eval()
with torch.no_grad():
    logits = torch.cat([compute_logits(batch) for batch in itertools.batched(task["testSequences"], 8)])
print(json.dumps({"losses": losses, "probabilities": logits.softmax(-1)[:, 1].tolist()}))
