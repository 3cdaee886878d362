"""Requests and answers about accounts, sessions and tokens."""

from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, AwareDatetime, BaseModel, Field, SecretStr

from margay_mgmt.access import passwords
from margay_mgmt.access.models import Token, User
from margay_mgmt.access.roles import Role, Scope
from margay_mgmt.core.schemas import Name, Schema, storable

# ASCII only, so that no name can pass for another in the audit.
USER_NAME = r"^[A-Za-z0-9][A-Za-z0-9._@+-]{0,127}$"


def _encodable(secret: SecretStr) -> SecretStr:
    storable(secret.get_secret_value())
    return secret


def _varied(password: SecretStr) -> SecretStr:
    if len(set(password.get_secret_value())) < 5:
        raise ValueError("needs at least five different characters")
    return password


UserName = Annotated[str, Field(pattern=USER_NAME, max_length=128)]
Password = Annotated[SecretStr, Field(max_length=passwords.LONGEST), AfterValidator(_encodable)]
NewPassword = Annotated[
    SecretStr,
    Field(min_length=passwords.SHORTEST, max_length=passwords.LONGEST),
    AfterValidator(_encodable),
    AfterValidator(_varied),
]
Code = Annotated[str, Field(max_length=64)]


class SetupState(BaseModel):
    needed: bool = Field(description="No account exists yet.")
    oidc: str | None = Field(description="The identity provider's label, if one can be used to sign in.")
    appliance: bool = Field(description="It runs from an appliance image, so /system and /firmware exist.")


class FirstAdministrator(Schema):
    code: Code
    name: UserName
    password: NewPassword


class Credentials(Schema):
    name: Annotated[str, Field(max_length=128)]
    password: Password
    totp: Code | None = Field(None, description="Six digits, or a recovery code.")


class SessionInfo(BaseModel):
    user: str
    role: str
    scopes: list[str]
    csrf: str | None = Field(description="For the header X-Margay-CSRF. Null with a token.")


class PasswordProof(Schema):
    password: Password = Field(description="The present password.")


class PasswordChange(PasswordProof):
    new_password: NewPassword


class TotpProof(Schema):
    code: Code


class TotpRemoval(PasswordProof):
    code: Code = Field(description="Six digits, or a recovery code.")


class TotpEnrolment(BaseModel):
    secret: str
    uri: str
    qr_code: str = Field(description="The URI as an SVG image in a data: URL.")


class RecoveryCodes(BaseModel):
    recovery_codes: list[str]


class NewUser(Schema):
    name: UserName
    role: Role
    password: NewPassword | None = Field(None, description="Without one, the account is used through tokens only.")


class UserChange(Schema):
    role: Role | None = None
    disabled: bool | None = None
    password: NewPassword | None = Field(None, description="Also ends the user's sessions and revokes their tokens.")
    remove_totp: bool = False


class UserInfo(BaseModel):
    name: str
    role: str
    disabled: bool
    sign_in: Literal["password", "oidc", "none"]
    totp: bool
    recovery_codes_left: int
    created_at: datetime
    signed_in_at: datetime | None

    @classmethod
    def of(cls, user: User) -> Self:
        return cls(
            name=user.name,
            role=user.role,
            disabled=user.disabled,
            sign_in="oidc" if user.oidc_subject else "password" if user.password_hash else "none",
            totp=user.totp_secret is not None,
            recovery_codes_left=len(user.recovery_digests),
            created_at=user.created_at,
            signed_in_at=user.signed_in_at,
        )


class NewToken(Schema):
    name: Name
    scopes: Annotated[list[Scope], Field(min_length=1, max_length=16)] | None = Field(
        None, description="By default, all that both the owner and the caller hold."
    )
    expires: AwareDatetime | None = Field(None, description="By default in 90 days; at most in two years.")
    user: UserName | None = Field(None, description="The owner, if not the caller. For administrators.")


class TokenInfo(BaseModel):
    id: int
    name: str
    user: str
    scopes: list[str]
    created_at: datetime
    expires: datetime
    used_at: datetime | None

    @classmethod
    def of(cls, token: Token, owner: User) -> Self:
        return cls(
            id=token.id,
            name=token.name,
            user=owner.name,
            scopes=token.scopes,
            created_at=token.created_at,
            expires=token.expires_at,
            used_at=token.used_at,
        )


class IssuedToken(TokenInfo):
    secret: str = Field(description="Shown this once.")
