// Boost.Geometry's R-tree over points that move: each move removes an entry and inserts another.
#include <boost/geometry.hpp>
#include <boost/geometry/index/rtree.hpp>
#include <chrono>

namespace {

namespace geometry = boost::geometry;
using Point = geometry::model::point<double, 2, geometry::cs::cartesian>;
using Entry = std::pair<Point, int64_t>;

struct Moves {
    // Where each point is, which the moves update.
    Point* places;
    size_t count;
    const int64_t* ids;
    const Point* targets;
    size_t moves;
    // The distance from each of these to its nearest point, afterwards.
    const Point* probes;
    double* distances;
    size_t probe_count;
};

template <class Parameters>
double seconds_for(const Moves& given) {
    std::vector<Entry> entries(given.count);
    for (size_t id = 0; id < given.count; ++id) entries[id] = {given.places[id], id};
    geometry::index::rtree<Entry, Parameters> tree(entries);

    const auto started = std::chrono::steady_clock::now();
    for (size_t move = 0; move < given.moves; ++move) {
        const int64_t id = given.ids[move];
        tree.remove(Entry(given.places[id], id));
        tree.insert(Entry(given.places[id] = given.targets[move], id));
    }
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - started;

    for (size_t probe = 0; probe < given.probe_count; ++probe) {
        const Point& point = given.probes[probe];
        given.distances[probe] = geometry::distance(point, tree.qbegin(geometry::index::nearest(point, 1))->first);
    }
    return taken.count();
}

}  // namespace

// The settings are 0 to 3.
extern "C" double move_points(
    int setting, Point* places, size_t count, const int64_t* ids, const Point* targets, size_t moves,
    const Point* probes, double* distances, size_t probe_count
) {
    const Moves given{places, count, ids, targets, moves, probes, distances, probe_count};
    switch (setting) {
        case 0: return seconds_for<geometry::index::linear<16>>(given);
        case 1: return seconds_for<geometry::index::quadratic<8>>(given);
        case 2: return seconds_for<geometry::index::quadratic<16>>(given);
        default: return seconds_for<geometry::index::rstar<16>>(given);
    }
}
