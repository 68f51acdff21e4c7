// Subgroup operations on every type, from those on 32 bits.

uint64_t ballot(bool condition) { return packUint2x32(subgroupBallot(condition).xy); }

uint from_lane(uint x, uint lane) { return subgroupShuffle(x, lane); }
int from_lane(int x, uint lane) { return subgroupShuffle(x, lane); }
float from_lane(float x, uint lane) { return subgroupShuffle(x, lane); }
bool from_lane(bool x, uint lane) { return subgroupShuffle(uint(x), lane) != 0u; }
uint64_t from_lane(uint64_t x, uint lane) { return packUint2x32(subgroupShuffle(unpackUint2x32(x), lane)); }
int64_t from_lane(int64_t x, uint lane) { return int64_t(from_lane(uint64_t(x), lane)); }

uint across(uint x, uint mask) { return subgroupShuffleXor(x, mask); }
int across(int x, uint mask) { return subgroupShuffleXor(x, mask); }
float across(float x, uint mask) { return subgroupShuffleXor(x, mask); }
uint64_t across(uint64_t x, uint mask) { return from_lane(x, gl_SubgroupInvocationID ^ mask); }
int64_t across(int64_t x, uint mask) { return from_lane(x, gl_SubgroupInvocationID ^ mask); }
