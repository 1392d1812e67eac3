// Copies scattered pieces of memory in one launch. Each group takes one row of `rows`, which has
// three numbers: an offset from `to`, an offset from `from`, and a count of bytes. CUDA and HIP
// pass null for both bases, so their offsets are addresses, and may lie in any number of
// allocations.
KERNEL gather(GLOBAL unsigned char* to, GLOBAL const unsigned char* from, GLOBAL const u64* rows) {
  const u64 target = (u64)to + rows[3 * GROUP_ID];
  const u64 source = (u64)from + rows[3 * GROUP_ID + 1];
  const u32 bytes = (u32)rows[3 * GROUP_ID + 2];
  const u32 width = (u32)sizeof(u32v);
  const u32 vectors = (target | source) % width == 0 ? bytes / width : 0;
  for (u32 i = LOCAL_ID; i < vectors; i += GROUP_SIZE) {
    ((GLOBAL u32v*)target)[i] = ((GLOBAL const u32v*)source)[i];
  }
  for (u32 i = vectors * width + LOCAL_ID; i < bytes; i += GROUP_SIZE) {
    ((GLOBAL unsigned char*)target)[i] = ((GLOBAL const unsigned char*)source)[i];
  }
}
