//! Holds the interpreter against gimli, for every row of this executable and of libc.

use gimli::{BaseAddresses, CfaRule, CieOrFde, EhFrame, RegisterRule, UnwindContext, UnwindSection, X86_64};
use object::{Object, ObjectSection, ObjectSegment};

use super::{Rule, Step, rule_at};
use crate::trace::mappings;

/// Checks the file that holds `address`, and returns how many rows had a simple rule.
fn check_file_at(address: u64) -> usize {
    let found =
        mappings::find(address, &mut [0; 8192], |mapping| (mapping.path.to_vec(), mapping.header.unwrap()));
    let (path, header) = found.unwrap();
    let bytes = std::fs::read(String::from_utf8(path).unwrap()).unwrap();
    let file = object::File::parse(&*bytes).unwrap();
    let bias = header - file.segments().next().unwrap().address();
    let section = file.section_by_name(".eh_frame").unwrap();
    let table = EhFrame::new(section.data().unwrap(), gimli::LittleEndian);
    let bases = BaseAddresses::default().set_eh_frame(section.address());

    let (mut entries, mut context, mut simple) = (table.entries(&bases), UnwindContext::new(), 0);
    while let Some(entry) = entries.next().unwrap() {
        let CieOrFde::Fde(fde) = entry else { continue };
        let fde = fde.parse(EhFrame::cie_from_offset).unwrap();
        let mut rows = fde.rows(&table, &bases, &mut context).unwrap();
        while let Some(row) = rows.next_row().unwrap() {
            if row.start_address() >= row.end_address() {
                continue;
            }
            let bp_offset = match row.register(X86_64::RBP) {
                None | Some(RegisterRule::SameValue) => Some(0),
                Some(RegisterRule::Offset(offset @ ..0)) => Some(offset as i16),
                _ => None,
            };
            let expected = match (row.cfa(), row.register(X86_64::RA), bp_offset) {
                _ if fde.is_signal_trampoline() => Rule::only(Step::Unusual),
                (_, Some(RegisterRule::Undefined), _) => Rule::only(Step::End),
                (
                    &CfaRule::RegisterAndOffset { register, offset },
                    Some(RegisterRule::Offset(-8)),
                    Some(bp_offset),
                ) if [X86_64::RSP, X86_64::RBP].contains(&register)
                    && row.register(X86_64::RSP).is_none() =>
                {
                    simple += 1;
                    let step = if register == X86_64::RSP { Step::FromSp } else { Step::FromBp };
                    Rule { end_offset: offset as u32, bp_offset, step }
                }
                _ => Rule::only(Step::Unusual),
            };
            for address in [row.start_address(), row.end_address() - 1] {
                assert_eq!(rule_at(address + bias), expected, "at {address:#x}");
            }
        }
    }
    simple
}

#[test]
fn agrees_with_gimli() {
    assert!(check_file_at(check_file_at as *const () as u64) > 1000);
    assert!(check_file_at(libc::getpid as *const () as u64) > 1000);
}
