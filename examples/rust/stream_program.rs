//! Streams float32 frames from standard input through a saved program of the form
//! (frame, state) -> (result, state), with no crates.
//!
//! rustc --edition 2021 stream_program.rs -L PREFIX/lib
//! ./stream_program PROGRAM < FRAMES, where examples/export_program.py wrote both.

use std::error::Error;
use std::ffi::{c_char, c_void, CStr, CString};
use std::io::Read;
use std::ptr;

const TW_FLOAT32: u32 = 0x12002;

#[repr(C)]
#[derive(Clone, Copy)]
struct Tensor {
    data: *mut f32,
    device: [i32; 2],
    ndim: i32,
    dtype: u32,
    shape: *const i64,
    strides: *const i64,
    byte_offset: u64,
}

#[link(name = "twinops")]
extern "C" {
    fn tw_error_message() -> *const c_char;
    fn tw_program_load(path: *const c_char, options: *const c_void, to: *mut *mut c_void) -> i32;
    fn tw_program_free(program: *mut c_void);
    fn tw_program_input(program: *const c_void, index: i64) -> Tensor;
    fn tw_program_output(program: *const c_void, index: i64) -> Tensor;
    fn tw_program_run(
        program: *const c_void,
        inputs: *const Tensor,
        input_count: i64,
        outputs: *const Tensor,
        output_count: i64,
        context: *const c_void,
    ) -> i32;
}

fn check(status: i32) -> Result<(), String> {
    match status {
        0 => Ok(()),
        // SAFETY: the message is valid until this thread's next failure.
        _ => Err(unsafe { CStr::from_ptr(tw_error_message()) }.to_string_lossy().into()),
    }
}

/// A program with the memory of its frame, its state and its result.
struct Stream {
    program: *mut c_void,
    arrays: Vec<(Tensor, Vec<f32>)>,
}

impl Stream {
    fn open(path: &str) -> Result<Stream, Box<dyn Error>> {
        let mut stream = Stream { program: ptr::null_mut(), arrays: Vec::new() };
        // SAFETY: the shapes last as long as the program, which `stream` owns.
        unsafe {
            check(tw_program_load(CString::new(path)?.as_ptr(), ptr::null(), &mut stream.program))?;
            let p = stream.program;
            for tensor in [tw_program_input(p, 0), tw_program_input(p, 1), tw_program_output(p, 0)] {
                if tensor.dtype != TW_FLOAT32 {
                    return Err("the program must take and give float32".into());
                }
                let count: i64 = (0..tensor.ndim as usize).map(|i| *tensor.shape.add(i)).product();
                stream.arrays.push((tensor, vec![0.0; count as usize]));
            }
        }
        Ok(stream)
    }

    fn frame(&mut self) -> &mut [f32] {
        &mut self.arrays[0].1
    }

    fn step(&mut self) -> Result<&[f32], String> {
        let [frame, state, result] = [0, 1, 2]
            .map(|i| Tensor { data: self.arrays[i].1.as_mut_ptr(), ..self.arrays[i].0 });
        let (inputs, outputs) = ([frame, state], [result, state]);
        // SAFETY: each tensor has memory of its own size. With no context the program keeps a
        // workspace of its own.
        check(unsafe {
            tw_program_run(self.program, inputs.as_ptr(), 2, outputs.as_ptr(), 2, ptr::null())
        })?;
        Ok(&self.arrays[2].1)
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        // SAFETY: nothing uses the program after this, and NULL is ignored.
        unsafe { tw_program_free(self.program) }
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args().nth(1).ok_or("usage: stream_program PROGRAM < FRAMES")?;
    let mut stream = Stream::open(&path)?;
    let mut bytes = vec![0; 4 * stream.frame().len()];
    while std::io::stdin().read_exact(&mut bytes).is_ok() {
        for (value, word) in stream.frame().iter_mut().zip(bytes.chunks(4)) {
            *value = f32::from_ne_bytes(word.try_into()?);
        }
        let texts: Vec<_> = stream.step()?.iter().map(|value| format!("{value:.6}")).collect();
        println!("{}", texts.join(" "));
    }
    Ok(())
}
