# shellcheck shell=bash
printf %s _ZN4shop6BasketIcLi3EE3addERKc.cold >c++
printf %s _ZN4shop5total17h0123456789abcdefE >rust-legacy
printf %s _RINvNtCs1a_7mangled4shop5totalNtB2_4PearEB4_ >rust-v0
printf %s "camlShop__\$2b\$21_81" >ocaml
