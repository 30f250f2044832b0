#include "graph/neighbour_ops.h"

#include <charconv>

#include "core/cpu/parallel.h"
#include "graph/knn_graph.h"
#include "graph/radius_graph.h"

namespace fastops::neighbours {
namespace {

// The number of points.
int64_t check_points(const Call& call, const char* name, const char* graph_name) {
  const Shape& shape = call.shape(name);
  require(shape.may_have_rank(2) && shape[1] != 0, name, " has shape ", shape,
          "; it must be [N, features], with at least one feature");
  require(shape[0] < INT32_MAX, name, " has shape ", shape, "; it must have below 2^31 - 1 rows");
  if (!call.has(graph_name)) return shape[0];
  const Shape& graph = call.shape(graph_name);
  require(graph.matches({shape[0]}), graph_name, " has shape ", graph, ", but ", name, " has ",
          shape, "; it must have an entry for each point");
  return either(shape[0], graph[0]);
}

Points points_of(const Call& call, const char* name, const char* graph_name) {
  const Tensor& positions = call.input(name);
  return {.positions = {positions.data, positions.dtype},
          .count = positions.shape[0],
          .features = positions.shape[1],
          .graph = call.read<int64_t>(graph_name)};
}

double cutoff_of(const Call& call) {
  const std::string& text = call.text("cutoff");
  double cutoff = 0;
  const char* end = text.data() + text.size();
  const bool is_number = std::from_chars(text.data(), end, cutoff).ptr == end;
  // Its square must neither overflow nor vanish.
  require(is_number && cutoff >= 1e-150 && cutoff <= 1e150, "cutoff is ", text,
          "; it must be a positive number, from 1e-150 to 1e150");
  return cutoff;
}

// The shape of the positions, as far as any input tells it.
Shape check_ball(const Call& call) {
  const int64_t count = check_points(call, "positions", "graph");
  const Shape& positions = call.shape("positions");
  int64_t axes = positions[1];
  require(compatible(axes, 2) || axes == 3, "positions has shape ", positions,
          "; it must be [N, 2] or [N, 3]");
  cutoff_of(call);
  if (call.has("cell")) {
    const Shape& cell = call.shape("cell");
    const bool for_each = call.has("graph") && cell.matches({kUnknown, axes, axes});
    require(for_each || cell.matches({axes, axes}), "cell has shape ", cell, ", but positions has ",
            positions, "; it must be square, with a lattice vector in each row. With graph, ",
            "there may be one for each graph");
  }
  const std::string& periodic = call.text("periodic");
  const int64_t given = periodic.size();
  require(periodic.find_first_not_of("01") == std::string::npos &&
              (given == 1 || ((given == 2 || given == 3) && compatible(given, axes))),
          "periodic is ", periodic, ", but positions has shape ", positions,
          "; it must be one flag, or one for each axis");
  return {count, axes};
}

Points ball_of(const Call& call) {
  Points points = points_of(call, "positions", "graph");
  points.cutoff = cutoff_of(call);
  if (!call.has("cell")) return points;
  const Tensor& cell = call.input("cell");
  const std::string& periodic = call.text("periodic");
  points.cells = {cell.data, cell.dtype};
  points.cell_for_each_graph = cell.shape.rank() == 3;
  if (points.cell_for_each_graph) points.graph_limit = min_of(cell.shape[0], kNoGraph);
  for (int axis = 0; axis < points.features; ++axis) {
    points.periodic |= (periodic[axis % periodic.size()] == '1') << axis;
  }
  if (points.periodic) points.cell_count = points.cell_for_each_graph ? cell.shape[0] : 1;
  return points;
}

Shapes infer_radius_count(const Call& call) {
  const Shape each{check_ball(call)[0]};
  return {{"counts", each}, {"order", each}};
}

Shapes infer_radius_graph(const Call& call) {
  const Shape positions = check_ball(call);
  for (const char* name : {"order", "ends"}) {
    require(call.shape(name).matches({positions[0]}), name, " has shape ", call.shape(name),
            "; it must have an entry for each point");
  }
  const int64_t edges = call.integer("max_edges");
  require(edges <= kMostPairs, "max_edges is ", edges, "; it must be below 2^31");
  return {{"source", {edges}}, {"target", {edges}}, {"shifts", {edges, positions[1]}}};
}

Shapes infer_knn_graph(const Call& call) {
  int64_t queries = check_points(call, "points", "graph");
  if (call.has("queries")) {
    queries = check_points(call, "queries", "query_graph");
    require(compatible(call.shape("queries")[1], call.shape("points")[1]), "queries has shape ",
            call.shape("queries"), ", but points has ", call.shape("points"),
            "; they must have the same features");
  }
  require(call.has("query_graph") == (call.has("graph") && call.has("queries")),
          "query_graph must be given if, and only if, both graph and queries are");
  const int64_t k = call.integer("k");
  require(0 <= k && k < INT32_MAX, "k is ", k, "; it must be from 0 to 2^31 - 2");
  return {{"source", {times(queries, k)}}, {"target", {times(queries, k)}}};
}

RadiusCount read_radius_count(const Call& call) {
  return {ball_of(call), call.write<int64_t>("counts"), call.write<uint32_t>("order")};
}

RadiusGraph read_radius_graph(const Call& call) {
  return {ball_of(call),
          call.read<uint32_t>("order"),
          call.read<int64_t>("ends"),
          call.integer("max_edges"),
          call.write<int64_t>("source"),
          call.write<int64_t>("target"),
          call.write<int32_t>("shifts")};
}

KnnGraph read_knn_graph(const Call& call) {
  const Points points = points_of(call, "points", "graph");
  const bool points_ask = !call.has("queries");
  return {points,
          points_ask ? points : points_of(call, "queries", "query_graph"),
          points_ask,
          call.integer("k"),
          call.write<int64_t>("source"),
          call.write<int64_t>("target")};
}

template <class Problem>
int64_t scratch_of(const Problem& p, Device device) {
  return bytes_of<Tree>(p.points, device);
}
int64_t scratch_of(const KnnGraph& p, Device device) { return bytes_of<KnnBuffers>(p, device); }

template <auto kRead>
OpDescription searching(OpDescription op) {
  op.scratch_bytes = [](const Call& call, Device device) {
    return scratch_of(kRead(call), device);
  };
  op.cpu = [](const Call& call, const Threads& threads) {
    run_on_cpu(kRead(call), call.scratch, threads);
  };
#ifdef FASTOPS_WITH_CUDA
  op.cuda = [](const Call& call, Stream stream) { run_on_cuda(kRead(call), call.scratch, stream); };
#endif
  op.waits = [](const Call&) { return true; };
  return op;
}

}  // namespace

KnnBuffers::KnnBuffers(Arena& arena, const KnnGraph& p, Device device)
    : tree(arena, p.points, device),
      order(arena.take<uint32_t>(p.points.count)),
      kept(min_of(p.k, p.points.count)),
      best(arena.take<Candidate>(device == Device::cpu ? kept * workers_for(p.queries.count) : 0)) {
}

void Findings::raise(const Points& points, const char* name) const {
  const uint64_t code = ~first_fault;
  const uint32_t id = code >> 8;
  const bool of_query = code >> 40 & 1;
  switch (first_fault ? Fault(code & 0xff) : Fault::none) {
    case Fault::position:
      reject(of_query ? "queries" : name, " is not finite in row ", id, "; it must be");
    case Fault::graph:
      reject(of_query ? "query_graph" : "graph", " is too large at position ", id,
             "; it must be below ", points.graph_limit,
             points.cell_for_each_graph ? ", the number of cells" : "");
    case Fault::cell:
      reject("cell is singular or not finite, for point ", id,
             "; the vectors of its periodic axes must be independent");
    case Fault::distance:
      reject(name, " lies more than 2^29 cells outside cell in row ", id, "; it must be nearer");
    case Fault::images:
      reject("cutoff is ", points.cutoff, ", which spans more than ", kMostImages,
             " copies of cell around point ", id, "; it must be smaller, or the cell thicker");
    case Fault::none:
      require(!has_too_many_pairs(), "cutoff is ", points.cutoff, ", which gives more than ",
              kMostPairs, " pairs; it must be smaller");
  }
}

std::vector<OpDescription> ops() {
  const Argument positions{"positions", "T"}, graph{"graph", "int64", Argument::optional};
  const Argument cell{"cell", "T", Argument::optional};
  const Argument source{"source", "int64"}, target{"target", "int64"};
  // The cutoff is text, which keeps all its digits. `periodic` has a 0 or 1 for each axis, or all.
  const std::string cutoff = "cutoff: string = '1'", periodic = "periodic: string = '1'";
  return {
      searching<read_radius_count>({.name = "FastopsRadiusCount",
                                    .inputs = {positions, graph, cell},
                                    .outputs = {{"counts", "int64"}, {"order", "uint32"}},
                                    .attributes = {kFloatTypes, cutoff, periodic},
                                    .infer = infer_radius_count}),
      // `ends` is the running sum of the counts.
      searching<read_radius_graph>({.name = "FastopsRadiusGraph",
                                    .inputs = {positions,
                                               graph,
                                               cell,
                                               {"order", "uint32"},
                                               {"ends", "int64"},
                                               {"max_edges", "Tsize", Argument::size}},
                                    .outputs = {source, target, {"shifts", "int32"}},
                                    .attributes = {kFloatTypes, kSizeTypes, cutoff, periodic},
                                    .infer = infer_radius_graph}),
      searching<read_knn_graph>({.name = "FastopsKnnGraph",
                                 .inputs = {{"points", "T"},
                                            graph,
                                            {"queries", "T", Argument::optional},
                                            {"query_graph", "int64", Argument::optional}},
                                 .outputs = {source, target},
                                 .attributes = {kFloatTypes, "k: int = 1"},
                                 .infer = infer_knn_graph}),
  };
}

}  // namespace fastops::neighbours
