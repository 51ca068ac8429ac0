# Fits the built-in models, except the ensemble, with Triptych's folds, penalties and stopping rule. Each text is tokenized once,
# each fit is warm-started where its solver allows, and the work uses all cores. A lasso replaces Triptych's sparse penalty.
import json, sys, time, warnings
import numpy as np, scipy.sparse as sp
from joblib import Parallel, cpu_count, delayed
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.svm import LinearSVC

L2_C_VALUES = [0.03, 0.1, 0.3, 1, 3, 10, 30]
L1_THRESHOLDS = [12, 8, 5.5, 4, 3.2, 2.6, 2.1, 1.7, 1.35, 1.05, 0.8, 0.6]
notes = [json.loads(line) for line in open(sys.argv[1], encoding="utf-8")]
y, fold_ids, train_mask, coded_terms = (np.array([note[key] for note in notes]) for key in ("label", "fold", "train", "terms"))
non_test_mask = fold_ids >= 0
fold_train_masks = [non_test_mask & (fold_ids != fold) for fold in range(5)]
warnings.simplefilter("ignore")
thread_pool = Parallel(n_jobs=-1, prefer="threads")


def count_words(texts):
    vectorizer = CountVectorizer(dtype=np.float64)
    return vectorizer.fit_transform(texts), vectorizer.get_feature_names_out()


def build_count_matrices():
    """Returns one matrix for each text input, over a shared vocabulary."""
    bounds = np.linspace(0, len(notes), cpu_count() + 1).astype(int)
    input_indices = range(len(notes[0]["texts"]))
    chunks = Parallel(n_jobs=-1)(
        delayed(count_words)([note["texts"][i] for note in notes[start:end]]) for i in input_indices for start, end in zip(bounds, bounds[1:])
    )
    vocabulary = np.unique(np.concatenate([chunk_words for _, chunk_words in chunks]))
    chunks = [
        sp.csr_matrix((x.data, np.searchsorted(vocabulary, chunk_words)[x.indices], x.indptr), (x.shape[0], len(vocabulary)))
        for x, chunk_words in chunks
    ]
    return [sp.vstack(chunks[i * cpu_count() : (i + 1) * cpu_count()], format="csr") for i in input_indices]


def fit_svm(x):
    fit_and_score = lambda mask: LinearSVC().fit(x[mask], y[mask]).decision_function(x[~mask])
    thread_pool(delayed(fit_and_score)(mask) for mask in [train_mask, *fold_train_masks])


def compute_tf_idf(x, fit_mask):
    return TfidfTransformer(sublinear_tf=True).fit(x[fit_mask]).transform(x)


def compute_held_out_loss(model, c, x_train, y_train, x_held_out, y_held_out):
    return log_loss(y_held_out, model.set_params(C=c).fit(x_train, y_train).predict_proba(x_held_out), normalize=False)


def fit_tuned_logistic(build_features, c_values, **options):
    """Selects C by cross-validation, and refits on all rows outside the test split."""
    fold_features = thread_pool(delayed(build_features)(mask) for mask in fold_train_masks)
    folds = [
        (x[mask], y[mask], x[fold_ids == fold], y[fold_ids == fold]) for fold, (x, mask) in enumerate(zip(fold_features, fold_train_masks))
    ]
    models = [LogisticRegression(warm_start=True, **options) for _ in folds]
    losses = {}
    for c in c_values:
        losses[c] = sum(thread_pool(delayed(compute_held_out_loss)(model, c, *fold) for model, fold in zip(models, folds)))
        if losses[c] > min(losses.values()) + 2:
            break
    x = build_features(non_test_mask)
    models[0].set_params(C=min(losses, key=losses.get)).fit(x[non_test_mask], y[non_test_mask]).predict_proba(x)


end_times = {"start": time.perf_counter()}
full, *aspects = build_count_matrices()
merged = sum(aspects)
end_times["counting"] = time.perf_counter()
for x in [full, *aspects, merged]:
    fit_svm(x)
end_times["svm"] = time.perf_counter()
for x in [full, *aspects, merged]:
    fit_tuned_logistic(lambda mask: compute_tf_idf(x, mask), L2_C_VALUES)
end_times["logistic"] = time.perf_counter()
fit_tuned_logistic(lambda mask: coded_terms, [0.003, 0.01, 0.03, 0.1, 0.3])
word_counts = full + merged
fit_tuned_logistic(lambda mask: sp.hstack([coded_terms, compute_tf_idf(word_counts, mask)], format="csr"), L2_C_VALUES)
binary_features = sp.hstack([coded_terms, word_counts.sign()], format="csr")
gradient_sd = np.sqrt(fold_train_masks[0].sum() * y[non_test_mask].var()) / 2
l1_c_values = [1 / (gradient_sd * threshold) for threshold in L1_THRESHOLDS]
fit_tuned_logistic(lambda mask: binary_features, l1_c_values, l1_ratio=1, solver="liblinear", intercept_scaling=100)
end_times["history and joint"] = time.perf_counter()
times = list(end_times.values())
print(json.dumps({"seconds": times[-1] - times[0], "phases": dict(zip(list(end_times)[1:], np.diff(times).round(1).tolist()))}))
