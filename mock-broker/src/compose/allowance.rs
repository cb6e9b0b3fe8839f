//! One limit on all that a project's files expand to, since each way of repeating something multiplies the others.

const MOST_BYTES: usize = 64 << 20;

#[derive(Default)]
pub struct Allowance {
    spent: usize,
}

impl Allowance {
    pub fn spend(&mut self, bytes: usize) -> Result<(), String> {
        self.spent += bytes;
        if self.spent <= MOST_BYTES {
            return Ok(());
        }
        Err(format!(
            "with its variables, port ranges, `extends` and other files, the project grows past {MOST_BYTES} bytes"
        ))
    }
}
