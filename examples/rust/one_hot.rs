//! `one_hot` from Rust through the text interface, with no crates.
//!
//! rustc --edition 2021 one_hot.rs -L PREFIX/lib

use std::ffi::{c_char, c_void, CStr, CString};
use std::ptr;

const TW_CPU: i32 = 1;
const TW_INT64: u32 = 0x14000;
const TW_FLOAT32: u32 = 0x12002;

#[repr(C)]
struct Tensor {
    data: *mut c_void,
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
    fn tw_invoke(
        name: *const c_char,
        keys: *const *const c_char,
        values: *const *const c_char,
        key_count: i64,
        inputs: *const Tensor,
        input_count: i64,
        outputs: *const Tensor,
        output_count: i64,
        context: *const c_void,
    ) -> i32;
}

fn tensor(data: *mut c_void, dtype: u32, shape: &[i64]) -> Tensor {
    Tensor {
        data,
        device: [TW_CPU, 0],
        ndim: shape.len() as i32,
        dtype,
        shape: shape.as_ptr(),
        strides: ptr::null(),
        byte_offset: 0,
    }
}

fn one_hot(indices: &[i64], depth: usize, on_value: &str) -> Result<Vec<f32>, String> {
    let mut result = vec![0f32; indices.len() * depth];
    let shape = [indices.len() as i64, depth as i64];
    let input = tensor(indices.as_ptr() as *mut c_void, TW_INT64, &shape[..1]);
    let output = tensor(result.as_mut_ptr().cast(), TW_FLOAT32, &shape);
    let text = ["one_hot", "depth", "on_value", &depth.to_string(), on_value]
        .map(|word| CString::new(word).expect("text has no NUL"));
    let words: Vec<_> = text.iter().map(|word| word.as_ptr()).collect();
    let (name, keys, values) = (words[0], words[1..].as_ptr(), words[3..].as_ptr());
    // SAFETY: everything that is pointed to outlives the call, and the library keeps no pointer.
    unsafe {
        match tw_invoke(name, keys, values, 2, &input, 1, &output, 1, ptr::null()) {
            0 => Ok(result),
            _ => Err(CStr::from_ptr(tw_error_message()).to_string_lossy().into()),
        }
    }
}

fn main() {
    println!("{:?}", one_hot(&[2, 0], 3, "0.5"));
    println!("{:?}", one_hot(&[2, 0], 3, "half"));
}
