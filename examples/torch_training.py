"""A training loop with no markup. The flag gives it zones and a frame for each step.

tickscope run --torch examples/torch_training.py
"""

from collections import OrderedDict

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


def train() -> None:
    torch.manual_seed(0)
    inputs = torch.randn(512, 16)
    data = TensorDataset(inputs, inputs.sum(dim=1, keepdim=True))
    layers = OrderedDict(hidden=nn.Linear(16, 64), activation=nn.ReLU(), output=nn.Linear(64, 1))
    model, loss_of = nn.Sequential(layers), nn.MSELoss()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
    for batch, wanted in DataLoader(data, batch_size=64, num_workers=2):
        optimizer.zero_grad()
        loss = loss_of(model(batch), wanted)
        loss.backward()
        optimizer.step()
        print(f"loss {loss.item():.3f}")


if __name__ == "__main__":
    train()
