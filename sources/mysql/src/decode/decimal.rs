//! The binary form of `DECIMAL`: groups of nine digits, with the sign in the first bit.

const GROUP_DIGITS: usize = 9;
const BYTES_OF_DIGITS: [usize; GROUP_DIGITS + 1] = [0, 1, 1, 2, 2, 3, 3, 4, 4, 4];

fn bytes_of(digits: usize) -> usize {
    digits / GROUP_DIGITS * 4 + BYTES_OF_DIGITS[digits % GROUP_DIGITS]
}

pub(crate) fn size(precision: u8, scale: u8) -> usize {
    bytes_of(precision.saturating_sub(scale).into()) + bytes_of(scale.into())
}

/// Appends the digits. `None` if `wire` is no such number.
pub(crate) fn write(wire: &[u8], precision: u8, scale: u8, out: &mut Vec<u8>) -> Option<()> {
    let (whole, fraction) = (usize::from(precision.checked_sub(scale)?), usize::from(scale));
    let is_negative = wire.first()? & 0x80 == 0;
    let (mask, mut at) = (if is_negative { 0xff } else { 0 }, 0);
    let mut group = |digits: usize, out: &mut Vec<u8>| {
        let mut number = 0_u32;
        for _ in 0..BYTES_OF_DIGITS[digits] {
            let sign_bit = if at == 0 { 0x80 } else { 0 };
            number = number << 8 | u32::from(wire.get(at)? ^ mask ^ sign_bit);
            at += 1;
        }
        let mut text = [0; GROUP_DIGITS];
        for digit in text[..digits].iter_mut().rev() {
            *digit = b'0' + (number % 10) as u8;
            number /= 10;
        }
        out.extend_from_slice(&text[..digits]);
        (number == 0).then_some(())
    };
    out.extend(is_negative.then_some(b'-'));
    let start = out.len();
    out.push(b'0');
    group(whole % GROUP_DIGITS, out)?;
    (0..whole / GROUP_DIGITS).try_for_each(|_| group(GROUP_DIGITS, out))?;
    let zeros = out[start..out.len() - 1].iter().take_while(|digit| **digit == b'0').count();
    out.drain(start..start + zeros);
    out.extend((fraction > 0).then_some(b'.'));
    (0..fraction / GROUP_DIGITS).try_for_each(|_| group(GROUP_DIGITS, out))?;
    group(fraction % GROUP_DIGITS, out)
}
