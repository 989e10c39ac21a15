//! Compares the interpreter with gimli, for every row of this executable and of libc.

use gimli::{
    BaseAddresses, CfaRule, CieOrFde, EhFrame, Register, RegisterRule, UnwindContext, UnwindSection, Vendor,
};
use object::{Object, ObjectSection, ObjectSegment};

use super::{Cfa, Interpreter, Saved};
use crate::recorder::os::modules::Module;
use crate::recorder::os::procfs;

fn is_same(ours: Saved, theirs: Option<RegisterRule<usize>>) -> bool {
    match (ours, theirs) {
        (Saved::Unchanged, None | Some(RegisterRule::SameValue))
        | (Saved::Undefined, Some(RegisterRule::Undefined))
        | (Saved::AtExpression(_), Some(RegisterRule::Expression(_)))
        | (Saved::IsExpression(_), Some(RegisterRule::ValExpression(_))) => true,
        (Saved::AtOffset(ours), Some(RegisterRule::Offset(theirs)))
        | (Saved::IsOffset(ours), Some(RegisterRule::ValOffset(theirs))) => ours == theirs,
        (Saved::InRegister(ours), Some(RegisterRule::Register(theirs))) => ours == theirs.0.into(),
        _ => false,
    }
}

/// Checks the file that holds `address`, and returns how many rows it has.
fn check_file_at(address: u64) -> usize {
    let mut line = [0; size_of::<procfs::LineBuffer>()];
    // SAFETY: neither file is ever unloaded, and zeros are a valid interpreter.
    let (module, mut interpreter): (_, Interpreter) =
        unsafe { (Module::at(address, &mut line).unwrap(), std::mem::zeroed()) };
    let bytes = std::fs::read(str::from_utf8(module.path(&mut line).unwrap()).unwrap()).unwrap();
    let file = object::File::parse(&*bytes).unwrap();
    let bias = module.elf.header() - file.segments().next().unwrap().address();
    let section = file.section_by_name(".eh_frame").unwrap();
    let mut table = EhFrame::new(section.data().unwrap(), gimli::LittleEndian);
    table.set_vendor(Vendor::AArch64);
    let bases = BaseAddresses::default().set_eh_frame(section.address());

    let (mut entries, mut context, mut count) = (table.entries(&bases), UnwindContext::new(), 0);
    while let Some(entry) = entries.next().unwrap() {
        let CieOrFde::Fde(fde) = entry else { continue };
        let fde = fde.parse(EhFrame::cie_from_offset).unwrap();
        let mut rows = fde.rows(&table, &bases, &mut context).unwrap();
        while let Some(row) = rows.next_row().unwrap() {
            let code = row.start_address()..row.end_address();
            for address in code.clone().take(1).chain(code.last()) {
                let Some(ours) = interpreter.row_at(module.elf, address + bias) else {
                    // A few hand-written functions keep their return address in another register.
                    let column = usize::from(fde.cie().return_address_register().0);
                    assert_ne!(
                        column,
                        crate::recorder::arch::dwarf::RETURN_ADDRESS,
                        "no row at {address:#x}"
                    );
                    continue;
                };
                assert_eq!(ours.is_signal_frame, fde.is_signal_trampoline());
                match *row.cfa() {
                    CfaRule::RegisterAndOffset { register, offset } => {
                        assert_eq!(
                            ours.cfa,
                            Cfa::Register { register: register.0.into(), offset },
                            "at {address:#x}"
                        );
                    }
                    CfaRule::Expression(_) => {
                        assert!(matches!(ours.cfa, Cfa::Expression(_)), "at {address:#x}")
                    }
                }
                for (number, &saved) in (0..).zip(&ours.saved) {
                    assert!(
                        is_same(saved, row.register(Register(number))),
                        "register {number} at {address:#x}"
                    );
                }
                count += 1;
            }
        }
    }
    count
}

#[test]
fn agrees_with_gimli() {
    assert!(check_file_at(check_file_at as *const () as u64) > 1000);
    assert!(check_file_at(libc::getpid as *const () as u64) > 1000);
}
