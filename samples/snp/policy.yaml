require: [alias_check_complete, ecc_enabled]
guest_forbid: [migrate_ma]
min_tcb:
  Milan: {bootloader: 4, snp: 24}
  Genoa: {bootloader: 10, snp: 23}
  Turin: {bootloader: 1, snp: 4}
