"""torch-geometric."""

import torch
from torch_geometric import nn as layers
from torch_geometric import transforms, utils
from torch_geometric.data import Data, HeteroData, InMemoryDataset
from torch_geometric.loader import DataLoader


def graphs():
    for nodes in (5, 9, 3, 7):
        edges = utils.to_undirected(utils.remove_self_loops(torch.randint(nodes, (2, 2 * nodes)))[0])
        yield Data(torch.randn(nodes, 4), edges, torch.rand(edges.shape[1], 2), torch.randint(2, (1,)))


def one_batch():
    return next(iter(DataLoader(list(graphs()), 4)))


def with_gradients(layer, result):
    return result, torch.autograd.grad(result.square().sum(), list(layer.parameters()), allow_unused=True)


def use_workers():
    return [(batch.x, batch.edge_index, batch.ptr) for batch in DataLoader(list(graphs()), 2, num_workers=1)]


def use_layers():
    batch = one_batch()
    for layer in (
        layers.GCNConv(4, 3),
        layers.SAGEConv(-1, 3),
        layers.GeneralConv(4, 3, aggr="std", bias=False),  # a bias's gradient would be nothing but rounding
        layers.GATConv(4, 3, heads=2, dropout=0.2),
        layers.GINConv(layers.MLP([4, 5, 3], norm="layer_norm")),
        layers.ChebConv(4, 3, 3),
        layers.EdgeConv(torch.nn.Linear(8, 3)),
        layers.GraphSAGE(4, 6, 2, jk="lstm"),
    ):
        yield with_gradients(layer, layer(batch.x, batch.edge_index))
    for layer in (layers.TransformerConv(4, 3, edge_dim=2), layers.NNConv(4, 3, torch.nn.Linear(2, 12))):
        yield with_gradients(layer, layer(batch.x, batch.edge_index, batch.edge_attr))
    torch.nn.init.ones_((norm := layers.GraphNorm(4)).bias)  # at zero, its gradient would be nothing but rounding
    for layer in (layers.Set2Set(4, 2), norm, layers.aggr.SoftmaxAggregation(learn=True)):
        yield with_gradients(layer, layer(batch.x, batch.batch))
    yield layers.TopKPooling(4)(batch.x, batch.edge_index, batch=batch.batch)
    yield layers.aggr.MeanAggregation()(batch.x, ptr=batch.ptr), utils.to_dense_adj(batch.edge_index, batch.batch)


def use_training():
    InMemoryDataset.save(list(graphs()), "graphs.pt")
    (data := InMemoryDataset()).load("graphs.pt")
    steps = [(layers.GCNConv(4, 8), "x, edges -> x"), torch.nn.ReLU(), (layers.global_max_pool, "x, batch -> x")]
    model = layers.Sequential("x, edges, batch", [*steps, torch.nn.Linear(8, 2)])
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for batch in [*DataLoader(data, 2, shuffle=True)] * 2:
        optimizer.zero_grad()
        (loss := torch.nn.functional.cross_entropy(model(batch.x, batch.edge_index, batch.batch), batch.y)).backward()
        optimizer.step()
        yield loss


def use_sparse_adjacency():
    batch = one_batch()
    for layout in (torch.sparse_coo, torch.sparse_csr):
        adjacency = utils.to_torch_sparse_tensor(batch.edge_index, size=batch.num_nodes, layout=layout)
        for layer in (layers.GCNConv(4, 3), layers.SAGEConv(4, 3), layers.GraphConv(4, 3, "max"), layers.GATConv(4, 3)):
            yield with_gradients(layer, layer(batch.x, adjacency))
    yield transforms.ToSparseTensor()(next(graphs())).adj_t
    yield transforms.AddRandomWalkPE(3)(next(graphs())).random_walk_pe
    yield with_gradients(net := layers.GraphUNet(4, 5, 2, 2), net(batch.x, batch.edge_index))


def use_kinds_of_node():
    data = HeteroData()
    data["user"].x, data["film"].x = torch.randn(5, 3), torch.randn(4, 2)
    data["user", "likes", "film"].edge_index = torch.randint(4, (2, 9))
    data = transforms.ToUndirected()(data)
    yield layers.HeteroConv({kind: layers.SAGEConv(-1, 3) for kind in data.edge_types})(
        data.x_dict, data.edge_index_dict
    )
    yield layers.HGTConv(-1, 4, data.metadata(), 2)(data.x_dict, data.edge_index_dict)
