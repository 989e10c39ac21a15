mod exact;
mod older_blocks;
mod own_peaks;
mod sampled;
