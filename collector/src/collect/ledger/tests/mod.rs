mod exact;
mod older_blocks;
mod sampled;
