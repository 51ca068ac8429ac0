import json, sys, time
import numpy as np
from sklearn.metrics import average_precision_score, precision_recall_fscore_support, roc_auc_score

labels, scores = map(np.array, json.load(open(sys.argv[1])))
rng = np.random.default_rng(0)
start_time = time.perf_counter()
for _ in range(2000):
    indices = rng.integers(len(labels), size=len(labels))
    roc_auc_score(labels[indices], scores[indices]), average_precision_score(labels[indices], scores[indices])
    precision_recall_fscore_support(labels[indices], scores[indices] >= 0.5, average=None)
print(json.dumps({"seconds": time.perf_counter() - start_time}))
