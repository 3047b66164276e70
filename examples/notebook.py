# %% [markdown]
# # Search digits from a notebook
# Run this file with Python, or open it in VS Code or with Jupytext, where each `# %%` is a cell. It needs pandas.

# %%
import numpy as np
import pandas as pd
from sklearn.datasets import load_digits

from lsml_dask import build_index, open_index

digits = load_digits()
pictures = (255 - digits.images * 15).astype(np.uint8)  # vectors of shape (n, d) would do as well
ids = [f"digit-{row}" for row in range(len(pictures))]
metadata = pd.DataFrame({"digit": digits.target, "ink": digits.data.sum(axis=1)}, index=ids)
labels = dict(zip(ids[:50], digits.target, strict=False))

outcome = build_index(pictures, "digits.lsml", ids=ids, labels=labels, metadata=metadata, method="lsml", workers=0)
print(outcome.verdict)
index = open_index("digits.lsml")

# %% Results show as pictures.
index.query(id="digit-123", k=8)

# %% Which other digits does this one look like?
others = index.query(id="digit-123", k=3, different="digit", group_by="digit")
print(others.to_pandas())

# %% Refine the search, among those with much ink.
index.query(id="digit-123", like=["digit-8", "digit-18"], unlike=others[0].id, where="ink>=320", k=8)

# %% Ask for many at once, and read the learned space.
batch = index.query_batch(ids=index.ids[:100], k=5)
print(len(batch), index.embeddings[:100].shape)
