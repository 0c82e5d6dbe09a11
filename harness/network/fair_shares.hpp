#pragma once

#include <cmath>
#include <deque>
#include <vector>

namespace locogym {

// Max-min fair rates for streams that cross lanes of limited capacity. A change costs in proportion to the
// rates that it moves, not to the size of the network.
//
// Each full lane has a level: the rate that it grants to those of its streams that nothing else holds
// lower. A stream's rate is the lowest level on its route. Levels are worked out one lane at a time until
// none moves, which is the max-min allocation: the tightest lane is right at once, then the next, and so on.
class FairShares {
 public:
  struct Crossing {
    int lane = 0;
    double weight = 1;  // what a stream takes of the lane, for each unit of its rate

    bool operator==(const Crossing&) const = default;
  };

  // Lanes are numbered from 0.
  int add_lane(double capacity);
  void set_capacity(int lane, double capacity);
  [[nodiscard]] double capacity(int lane) const { return lanes_[lane].capacity; }
  [[nodiscard]] size_t routes_on(int lane) const { return lanes_[lane].users.size(); }

  // Adds a stream, and returns its route's number. Equal streams share a route, and so have one rate.
  // `crossings` is not empty, and names each lane once.
  int add_stream(const std::vector<Crossing>& crossings, double most_rate);
  // When a route loses its last stream, its number is free for another.
  void remove_stream(int route);

  // Works out the rates. Returns the routes whose rate or streams changed since the last call.
  const std::vector<int>& settle();
  // Of each stream on the route, as of the last settle().
  [[nodiscard]] double rate(int route) const { return routes_[route].limits.rate; }

 private:
  struct User {
    int route;
    double weight;
  };

  struct Lane {
    double capacity;
    double level = INFINITY;  // while it is not full
    std::vector<User> users{};
    bool is_unsettled = false;
  };

  struct Limits {
    double rate = 0;
    int tightest = -1;          // the lane that sets the rate; -1 if the route's most_rate does
    double rate_elsewhere = 0;  // if that lane did not count

    // The most that the route could take of the lane.
    [[nodiscard]] double claim_on(int lane) const { return lane == tightest ? rate_elsewhere : rate; }
    bool operator==(const Limits&) const = default;
  };

  struct Route {
    std::vector<Crossing> crossings;
    double most_rate = 0;
    int streams = 0;
    Limits limits;
    bool has_changed = false;
  };

  struct Claim {
    double most_rate;
    double weight;
  };

  int open_route(const std::vector<Crossing>& crossings, double most_rate);
  double level_of(int lane);
  [[nodiscard]] Limits limits_of(const Route& route) const;
  void follow_levels(int number);
  void note_change(int route);
  void note_rate_change(int route);
  void unsettle(int lane);

  std::vector<Lane> lanes_;
  std::vector<Route> routes_;
  std::vector<int> free_routes_;
  std::deque<int> unsettled_;  // lanes
  std::vector<int> changing_;  // routes
  std::vector<int> changed_;
  std::vector<Claim> claims_;  // scratch for level_of
};

}  // namespace locogym
