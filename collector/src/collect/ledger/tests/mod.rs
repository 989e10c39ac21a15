mod exact;
mod mappings;
mod older_blocks;
mod own_peaks;
mod sampled;
